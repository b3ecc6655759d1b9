//! Java's hash codes, on which clients in one cluster must agree.

/// What keeps messages in order: those with equal keys go to one queue.
///
/// That is the queue that Java's `SelectMessageQueueByHash` picks for a `String`, `Integer` or `Long`.
pub trait OrderKey {
    fn java_hash_code(&self) -> i32;
}

impl OrderKey for str {
    fn java_hash_code(&self) -> i32 {
        self.encode_utf16()
            .fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
    }
}

impl OrderKey for String {
    fn java_hash_code(&self) -> i32 {
        self.as_str().java_hash_code()
    }
}

impl OrderKey for i32 {
    fn java_hash_code(&self) -> i32 {
        *self
    }
}

impl OrderKey for u64 {
    fn java_hash_code(&self) -> i32 {
        (self ^ self >> 32) as i32
    }
}

impl OrderKey for i64 {
    fn java_hash_code(&self) -> i32 {
        self.cast_unsigned().java_hash_code()
    }
}

impl<T: OrderKey + ?Sized> OrderKey for &T {
    fn java_hash_code(&self) -> i32 {
        T::java_hash_code(self)
    }
}
