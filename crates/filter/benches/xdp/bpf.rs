//! Assembles, loads and runs a small XDP program that ends in a tail call.
//!
//! The instruction encoding is that of RFC 9669.

#![allow(unsafe_code, reason = "aya loads programs only from ELF objects, so this calls bpf(2) itself")]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
};

use aya::programs::Xdp;
use aya_obj::generated::{
    BPF_F_XDP_HAS_FRAGS, bpf_attach_type, bpf_attr, bpf_cmd, bpf_map_type, bpf_prog_type,
};

const XDP_ABORTED: u32 = 0;

/// One of r0 to r9. Those from r4 up are free for the program to use.
#[derive(Clone, Copy)]
pub(crate) struct Register(pub u8);

const RESULT: Register = Register(0);
const CONTEXT: Register = Register(1);
const FRAME: Register = Register(2);
const SCRATCH: Register = Register(3);

/// A 64-bit arithmetic instruction.
#[derive(Clone, Copy)]
pub(crate) enum Op {
    Add = 0x07,
    Multiply = 0x27,
    Or = 0x47,
    And = 0x57,
    ShiftLeft = 0x67,
    ShiftRight = 0x77,
    Xor = 0xa7,
    Move = 0xb7,
}

/// How many bytes a load or a store moves.
#[derive(Clone, Copy)]
pub(crate) enum Width {
    Four = 0x00,
    Eight = 0x18,
}

pub(crate) struct Assembler(Vec<[u8; 8]>);

impl Assembler {
    /// Starts a program that may read and write the first `length` bytes of its frame.
    pub(crate) fn new(length: usize) -> Self {
        let mut code = Self(Vec::new());
        // The first two fields of `xdp_md` are the frame's start and end.
        code.emit(0x61, FRAME, CONTEXT, 0, 0);
        code.emit(0x61, SCRATCH, CONTEXT, 4, 0);
        code.register(Op::Move, RESULT, FRAME).constant(Op::Add, RESULT, length as u64);
        // Jump over the abort if the frame is long enough.
        code.emit(0xbd, RESULT, SCRATCH, 2, 0);
        code.abort();
        code
    }

    fn emit(&mut self, opcode: u8, to: Register, from: Register, offset: usize, value: i32) -> &mut Self {
        let ([a, b], [c, d, e, f]) = ((offset as i16).to_le_bytes(), value.to_le_bytes());
        self.0.push([opcode, from.0 << 4 | to.0, a, b, c, d, e, f]);
        self
    }

    fn abort(&mut self) {
        self.constant(Op::Move, RESULT, XDP_ABORTED.into()).emit(0x95, RESULT, RESULT, 0, 0);
    }

    /// The two-slot load of a 64-bit value. `kind` is 0 for a number and 1 for a map's descriptor.
    fn wide(&mut self, to: Register, kind: u8, value: u64) -> &mut Self {
        self.emit(0x18, to, Register(kind), 0, value as i32).emit(0, RESULT, RESULT, 0, (value >> 32) as i32)
    }

    pub(crate) fn register(&mut self, op: Op, to: Register, from: Register) -> &mut Self {
        self.emit(op as u8 | 0x08, to, from, 0, 0)
    }

    pub(crate) fn constant(&mut self, op: Op, to: Register, value: u64) -> &mut Self {
        match i32::try_from(value) {
            Ok(small) => self.emit(op as u8, to, RESULT, 0, small),
            Err(_) => self.wide(SCRATCH, 0, value).register(op, to, SCRATCH),
        }
    }

    /// Reads from the frame, in the host's byte order.
    pub(crate) fn load(&mut self, width: Width, to: Register, offset: usize) -> &mut Self {
        self.emit(0x61 | width as u8, to, FRAME, offset, 0)
    }

    /// Writes to the frame, in the host's byte order.
    pub(crate) fn store(&mut self, width: Width, offset: usize, from: Register) -> &mut Self {
        self.emit(0x63 | width as u8, FRAME, from, offset, 0)
    }

    /// Writes to the frame in network byte order, which the register is left in.
    pub(crate) fn store_big_endian(&mut self, width: Width, offset: usize, from: Register) -> &mut Self {
        let bits = if matches!(width, Width::Four) { 32 } else { 64 };
        self.emit(0xdc, from, RESULT, 0, bits).store(width, offset, from)
    }

    /// Ends the program with a tail call of `next`, and loads it. The kernel wants both to agree on `frags`.
    pub(crate) fn calling(mut self, next: &Xdp, frags: bool) -> Caller {
        const TAIL_CALL: i32 = 12;
        let table = program_array();
        self.wide(FRAME, 1, table.as_raw_fd() as u64).constant(Op::Move, SCRATCH, 0);
        self.emit(0x85, RESULT, RESULT, 0, TAIL_CALL).abort();

        let mut load = attributes();
        load.__bindgen_anon_3.prog_type = bpf_prog_type::BPF_PROG_TYPE_XDP as u32;
        load.__bindgen_anon_3.expected_attach_type = bpf_attach_type::BPF_XDP as u32;
        load.__bindgen_anon_3.prog_flags = if frags { BPF_F_XDP_HAS_FRAGS } else { 0 };
        load.__bindgen_anon_3.insns = self.0.as_ptr() as u64;
        load.__bindgen_anon_3.insn_cnt = self.0.len() as u32;
        load.__bindgen_anon_3.license = c"Dual MIT/GPL".as_ptr() as u64;
        // SAFETY: the instructions and the licence outlive the call, which returns a new descriptor.
        let program = unsafe { OwnedFd::from_raw_fd(bpf(bpf_cmd::BPF_PROG_LOAD, &mut load)) };

        let (key, value) = (0u32, next.fd().unwrap().as_fd().as_raw_fd());
        let mut update = attributes();
        update.__bindgen_anon_2.map_fd = table.as_raw_fd() as u32;
        update.__bindgen_anon_2.key = &raw const key as u64;
        update.__bindgen_anon_2.__bindgen_anon_1.value = &raw const value as u64;
        // SAFETY: the key and the value have the map's sizes, and outlive the call.
        unsafe { bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut update) };
        Caller { program, _table: table }
    }
}

/// A loaded program that ends in a tail call.
pub(crate) struct Caller {
    program: OwnedFd,
    /// The kernel empties a program array when its last descriptor is closed.
    _table: OwnedFd,
}

impl Caller {
    /// Runs `repeat` times over one buffer, in one `BPF_PROG_TEST_RUN`. Returns the mean, in nanoseconds.
    pub(crate) fn run(&self, frame: &[u8], repeat: u32) -> u32 {
        let mut run = attributes();
        run.test.prog_fd = self.program.as_raw_fd() as u32;
        run.test.data_in = frame.as_ptr() as u64;
        run.test.data_size_in = frame.len() as u32;
        run.test.repeat = repeat;
        // SAFETY: the frame outlives the call, which only reads it, and fills in the union's `test` member.
        let result = unsafe {
            bpf(bpf_cmd::BPF_PROG_TEST_RUN, &mut run);
            run.test
        };
        assert_ne!(result.retval, XDP_ABORTED, "the tail call was not made");
        result.duration
    }
}

/// With room for one program.
fn program_array() -> OwnedFd {
    let mut create = attributes();
    create.__bindgen_anon_1.map_type = bpf_map_type::BPF_MAP_TYPE_PROG_ARRAY as u32;
    create.__bindgen_anon_1.key_size = 4;
    create.__bindgen_anon_1.value_size = 4;
    create.__bindgen_anon_1.max_entries = 1;
    // SAFETY: the attributes hold no address, and the call returns a new descriptor.
    unsafe { OwnedFd::from_raw_fd(bpf(bpf_cmd::BPF_MAP_CREATE, &mut create)) }
}

fn attributes() -> bpf_attr {
    // SAFETY: the union is made of integers.
    unsafe { std::mem::zeroed() }
}

/// # Safety
///
/// Every address in `attributes` must be valid for what `command` does with it.
unsafe fn bpf(command: bpf_cmd, attributes: &mut bpf_attr) -> i32 {
    // SAFETY: the size is the union's own, and the caller answers for its contents.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut *attributes, size_of::<bpf_attr>()) };
    assert!(result >= 0, "{command:?}: {}", io::Error::last_os_error());
    result as i32
}
