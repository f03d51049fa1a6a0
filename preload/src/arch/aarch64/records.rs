//! The list of records that ends a signal frame: vector registers, and the cause of a fault.

use mvx_abi::memory::Fault;

use super::context::Context;
use super::vectors::{Header, Vectors};
use crate::arch::uaccess::{copy_from_user, copy_to_user, get_user};

/// The list has this much room, and needs an `EXTRA` record to go past it.
pub const RESERVED: u64 = 4096;
const VECTORS: u32 = 0x4650_8001;
const SYNDROME: u32 = 0x4553_5201;
const SCALABLE: u32 = 0x5356_4501;
const EXTRA: u32 = 0x4558_5401;
const END: [u64; 2] = [0; 2];
const EXTRA_SIZE: u64 = 32;

/// How the list for a context is laid out.
pub struct Plan {
    /// The size of the records before the scalable one.
    fixed: u64,
    overflows: bool,
    /// The room that the list takes.
    pub size: u64,
}

impl Plan {
    pub fn of(context: &Context) -> Self {
        let fixed = size_of::<Vectors>() as u64 + if context.syndrome == 0 { 0 } else { 16 };
        let plain = fixed + (context.scalable.bytes().len() + size_of_val(&END)) as u64;
        let overflows = plain > RESERVED;
        let size = if overflows { plain + EXTRA_SIZE + size_of_val(&END) as u64 } else { RESERVED };
        Self { fixed, overflows, size }
    }

    pub fn write(&self, context: &Context, start: u64) -> Result<(), Fault> {
        let header = |magic, size: u64| Header { magic, size: size as u32 };
        let mut next = start;
        let mut add = |bytes: &[u8]| copy_to_user(next, bytes).map(|()| next += bytes.len() as u64);
        add(bytemuck::bytes_of(&Vectors { header: header(VECTORS, size_of::<Vectors>() as u64), ..context.vectors }))?;
        if context.syndrome != 0 {
            add(bytemuck::bytes_of(&[bytemuck::cast(header(SYNDROME, 16)), context.syndrome]))?;
        }
        if self.overflows {
            let skipped = self.fixed + EXTRA_SIZE + size_of_val(&END) as u64;
            let extra = [bytemuck::cast(header(EXTRA, EXTRA_SIZE)), start + skipped, self.size - skipped, 0];
            add(bytemuck::bytes_of(&extra))?;
            add(bytemuck::bytes_of(&END))?;
        }
        add(context.scalable.bytes())?;
        add(bytemuck::bytes_of(&END))
    }
}

/// Takes into `context` what the list at `next` holds.
pub fn read(context: &mut Context, mut next: u64) -> Result<(), Fault> {
    const MOST_RECORDS: usize = 32;
    context.syndrome = 0;
    context.scalable.clear();
    for _ in 0..MOST_RECORDS {
        let Header { magic, size } = get_user(next)?;
        let body = next.wrapping_add(size_of::<Header>() as u64);
        match magic {
            0 => return Ok(()),
            VECTORS => context.vectors = get_user(next)?,
            SYNDROME => context.syndrome = get_user(body)?,
            SCALABLE => {
                let room = bytemuck::bytes_of_mut(&mut context.scalable).get_mut(..size as usize).ok_or(Fault)?;
                copy_from_user(room, next)?;
            }
            _ => {}
        }
        next = if magic == EXTRA { get_user(body)? } else { next.wrapping_add(size.into()) };
    }
    Err(Fault)
}
