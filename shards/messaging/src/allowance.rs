//! Bytes that one core's requests may hold at once. Those that must wait are served in the order that
//! they came, and each is woken only once.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures_channel::oneshot;

pub struct Allowance {
    limit_bytes: usize,
    free_bytes: Cell<usize>,
    waiting: RefCell<VecDeque<(usize, oneshot::Sender<Share>)>>,
}

/// Dropping it gives its bytes back.
pub struct Share(Rc<Allowance>, usize);

impl Allowance {
    pub fn new(limit_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            limit_bytes,
            free_bytes: Cell::new(limit_bytes),
            waiting: RefCell::default(),
        })
    }

    /// More than the whole is granted alone, so that nothing waits for ever.
    pub async fn take(self: Rc<Self>, bytes: usize) -> Share {
        let (sender, receiver) = oneshot::channel();
        self.waiting.borrow_mut().push_back((bytes.min(self.limit_bytes), sender));
        self.grant();
        receiver.await.expect("a sender stays in the queue until it is used")
    }

    fn grant(self: &Rc<Self>) {
        let fits = |(bytes, _): &mut (usize, _)| *bytes <= self.free_bytes.get();
        let next = || self.waiting.borrow_mut().pop_front_if(fits);
        while let Some((bytes, sender)) = next() {
            if !sender.is_canceled() {
                self.free_bytes.update(|free| free - bytes);
                drop(sender.send(Share(self.clone(), bytes)));
            }
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.free_bytes.update(|free| free + self.1);
        self.0.grant();
    }
}

#[test]
fn no_more_than_the_limit_is_out_and_nobody_is_overtaken() {
    use futures_util::FutureExt;

    let allowance = Allowance::new(10);
    let [mut first, mut huge, mut gone, mut small] =
        [6, 99, 1, 1].map(|bytes| Box::pin(allowance.clone().take(bytes)));
    let share = first.as_mut().now_or_never().unwrap();
    for waiter in [&mut huge, &mut gone, &mut small] {
        assert!(waiter.now_or_never().is_none());
    }
    drop((gone, share));
    let share = huge.now_or_never().unwrap();
    assert!(small.as_mut().now_or_never().is_none());
    drop(share);
    assert!(small.now_or_never().is_some());
    assert_eq!(allowance.free_bytes.get(), 10);
}
