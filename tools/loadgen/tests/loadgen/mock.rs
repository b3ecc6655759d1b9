//! A broker in memory, which misbehaves on request.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use kerolox_loadgen::Target;
use kerolox_wire::code::{request, response};
use kerolox_wire::pull::{PullReply, PullRequest};
use kerolox_wire::record::{self, NewRecord};
use kerolox_wire::send::{SendRequest, Stored};
use kerolox_wire::{Decoder, Frame, FrameWriter};

pub const QUEUES: u32 = 4;
pub const BUSY: i32 = 2;
const HOST: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 1);

/// What to do with a send.
pub enum Verdict {
    Store,
    Busy,
    /// Hold up every connection, then store it.
    Stall(Duration),
    Ignore,
}

#[derive(Clone)]
pub struct Message {
    pub offset: u64,
    pub body: Vec<u8>,
}

pub struct State {
    pub queues: Vec<Vec<Message>>,
    /// When each send arrived.
    pub arrivals: Vec<Instant>,
    /// Decides by the number of earlier sends.
    judge: fn(usize) -> Verdict,
}

pub struct Mock {
    pub target: Target,
    pub state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start(judge: fn(usize) -> Verdict) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let target = Target { queues: QUEUES, ..Target::new(listener.local_addr().unwrap(), "t") };
        let queues = vec![Vec::new(); QUEUES as usize];
        let state = Arc::new(Mutex::new(State { queues, arrivals: Vec::new(), judge }));
        let shared = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming() {
                let state = shared.clone();
                thread::spawn(move || serve(socket?, &state));
            }
        });
        Self { target, state }
    }
}

fn serve(mut socket: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut decoder, mut input, mut chunk) = (Decoder::default(), Vec::new(), vec![0; 64 << 10]);
    loop {
        while let Some(frame) = decoder.decode(&input).unwrap() {
            let mut reply = Vec::new();
            state.lock().unwrap().answer(&frame, &mut reply);
            socket.write_all(&reply)?;
            let length = frame.length;
            input.drain(..length);
        }
        match socket.read(&mut chunk)? {
            0 => return Ok(()),
            received => input.extend_from_slice(&chunk[..received]),
        }
    }
}

impl State {
    fn answer(&mut self, frame: &Frame, out: &mut Vec<u8>) {
        let success = frame.head.reply(response::SUCCESS);
        match frame.head.code {
            request::SEND_MESSAGE_V2 => self.send(frame, out),
            request::PULL_MESSAGE => self.pull(frame, out),
            request::UPDATE_AND_CREATE_TOPIC => FrameWriter::new(out, success).finish(&[]),
            request::GET_MIN_OFFSET => {
                FrameWriter::new(out, success).number("offset", 0).finish(&[])
            }
            request::GET_MAX_OFFSET => {
                let queue = &self.queues[frame.fields.value::<usize>("queueId").unwrap()];
                FrameWriter::new(out, success).number("offset", queue.len()).finish(&[]);
            }
            code => panic!("unexpected request {code}"),
        }
    }

    fn send(&mut self, frame: &Frame, out: &mut Vec<u8>) {
        let verdict = (self.judge)(self.arrivals.len());
        self.arrivals.push(Instant::now());
        match verdict {
            Verdict::Store => {}
            Verdict::Stall(duration) => thread::sleep(duration),
            Verdict::Ignore => return,
            Verdict::Busy => {
                return FrameWriter::with_remark(out, frame.head.reply(BUSY), "busy").finish(&[]);
            }
        }
        let queue_id = SendRequest::parse(frame.fields).unwrap().queue_id as u32;
        let queue = &mut self.queues[queue_id as usize];
        let offset = queue.len() as u64;
        queue.push(Message { offset, body: frame.body.to_vec() });
        let stored = Stored { store_host: HOST, handles: 0..1, queue_id, first_offset: offset };
        stored.write(FrameWriter::new(out, frame.head.reply(response::SUCCESS))).finish(&[]);
    }

    /// Never holds a pull, which a client must put up with.
    fn pull(&self, frame: &Frame, out: &mut Vec<u8>) {
        let pull = PullRequest::parse(frame.fields).unwrap();
        let queue = &self.queues[pull.queue_id as usize];
        let (mut records, mut next_offset) = (Vec::new(), pull.offset as u64);
        for message in queue.iter().skip(pull.offset as usize).take(pull.max_messages as usize) {
            let start = records.len();
            let new_record = NewRecord {
                queue_id: pull.queue_id,
                flag: 0,
                sys_flag: 0,
                born_ms: 0,
                born_host: HOST.into(),
                store_host: HOST,
                reconsume_times: 0,
                body: &message.body,
                topic: pull.topic,
                properties: &[],
            };
            new_record.write(&mut records);
            record::stamp(&mut records[start..], message.offset, 0, 0);
            next_offset += 1;
        }
        let code = if records.is_empty() { response::PULL_NOT_FOUND } else { response::SUCCESS };
        let reply = PullReply {
            next_offset,
            min_offset: 0,
            max_offset: queue.len() as u64,
            next_broker: 0,
        };
        reply.write(FrameWriter::new(out, frame.head.reply(code))).finish(&records);
    }
}
