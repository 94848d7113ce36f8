//! Says what kind of code lies at an address. It judges the whole loop, because a third of the
//! samples in a packed loop fall on its counters and branches.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind};
use kernelscope_wire::Code;

/// In bytes. In a longer loop, as outside any, the instructions just ahead are judged.
const LONGEST_LOOP: u64 = 4096;
const INSTRUCTIONS_AHEAD: usize = 64;
const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// What scalar code also does to whole vector registers: copying, zeroing, signs and selection.
const NOT_ARITHMETIC: &[&str] = &[
    "mov",
    "xor",
    "and",
    "or",
    "shuf",
    "unpck",
    "blend",
    "perm",
    "insert",
    "extract",
    "insr",
    "extr",
    "broadcast",
    "align",
    "zero",
    "ternlog",
    "maskmov",
    "test",
    "slldq",
    "srldq",
];

/// Reads through `/proc`, where code that has been unloaded is an error and not a crash. It holds a
/// descriptor and remembers its answers, so it should last for one batch of samples.
pub struct Reader {
    pid: u32,
    memory: Option<File>,
    known: BTreeMap<u64, Option<Code>>,
}

impl Reader {
    pub fn of(pid: u32) -> Self {
        Self { pid, memory: None, known: BTreeMap::new() }
    }

    /// `None` if the code is gone, or follows a system call: a timer's signal waits for that to return.
    pub fn code_at(&mut self, address: u64) -> Option<Code> {
        let (pid, memory) = (self.pid, &mut self.memory);
        *self.known.entry(address).or_insert_with(|| {
            *memory = memory.take().or_else(|| File::open(format!("/proc/{pid}/mem")).ok());
            let read = |from: u64| {
                let mut bytes = vec![0; LONGEST_LOOP as usize];
                let length = memory.as_ref().and_then(|file| file.read_at(&mut bytes, from).ok());
                bytes.truncate(length.unwrap_or(0));
                bytes
            };
            (!read(address.saturating_sub(2)).starts_with(&SYSCALL))
                .then(|| loop_around(address, read))
                .filter(|code| !code.is_empty())
                .map(|code| judge(&code))
        })
    }
}

fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
        .into_iter()
        .take_while(|i| !i.is_invalid())
}

fn loop_around(address: u64, read: impl Fn(u64) -> Vec<u8>) -> Vec<Instruction> {
    let (bytes, mut ahead) = (read(address), Vec::new());
    for instruction in decode(&bytes, address) {
        let (flow, target) = (instruction.flow_control(), instruction.near_branch_target());
        let is_jump =
            matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch);
        if is_jump && target <= address && instruction.next_ip() - target <= LONGEST_LOOP {
            return decode(&read(target), target)
                .take_while(|i| i.ip() <= instruction.ip())
                .collect();
        }
        ahead.push(instruction);
        if flow == FlowControl::Return {
            break;
        }
    }
    ahead.truncate(INSTRUCTIONS_AHEAD);
    ahead
}

enum Work {
    ScalarFloatingPoint,
    /// With its bits and lanes.
    PackedArithmetic(u16, u8),
    /// Nothing says how large its elements are.
    PackedMove(u16),
    Other,
}

/// `name` has no leading `v`.
fn work_of(instruction: &Instruction, name: &str) -> Work {
    let operands = || 0..instruction.op_count();
    let registers = operands().map(|index| instruction.op_register(index));
    let widest = registers
        .filter(|register| register.is_vector_register())
        .map(|r| 8 * r.size() as u16)
        .max();
    let Some(bits) = widest else {
        let is_x87 =
            ["fadd", "fsub", "fmul", "fdiv", "fsqrt"].iter().any(|start| name.starts_with(start));
        return if is_x87 { Work::ScalarFloatingPoint } else { Work::Other };
    };
    let is_integer = name.starts_with('p') && !name.starts_with("perm");
    let stem = if is_integer { &name[1..] } else { name };
    let is_bitwise =
        is_integer && ["xor", "and", "or", "ternlog"].iter().any(|start| stem.starts_with(start));
    let is_arithmetic = !NOT_ARITHMETIC.iter().any(|start| stem.starts_with(start));
    let is_scalar = !is_integer
        && (["ss", "sd", "sh"].iter().any(|end| name.ends_with(end)) || name.ends_with("si"));
    let element_bits = match name.as_bytes().last() {
        _ if name.ends_with("pd") || name.ends_with("64") => 64,
        _ if name.ends_with("ph") => 16,
        Some(b'b') if is_integer => 8,
        Some(b'w') if is_integer => 16,
        Some(b'q') if is_integer => 64,
        _ => 32,
    };
    let lanes = (bits / element_bits) as u8;
    let is_whole_access = operands().any(|index| instruction.op_kind(index) == OpKind::Memory)
        && instruction.memory_size().size() >= 16;
    let is_zeroing =
        instruction.op_register(0) == instruction.op_register(1) && stem.starts_with("xor");
    match (is_arithmetic, is_scalar) {
        (true, true) => Work::ScalarFloatingPoint,
        (true, false) => Work::PackedArithmetic(bits, lanes),
        (false, false) if is_whole_access || (is_bitwise && !is_zeroing) => Work::PackedMove(bits),
        _ => Work::Other,
    }
}

fn judge(instructions: &[Instruction]) -> Code {
    let (mut arithmetic, mut moves) = (BTreeMap::new(), BTreeMap::new());
    let (mut scalar, mut gathers) = (0, false);
    for instruction in instructions {
        let name = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
        gathers |= instruction.is_vsib();
        match work_of(instruction, name.strip_prefix('v').unwrap_or(&name)) {
            Work::ScalarFloatingPoint => scalar += 1,
            Work::PackedArithmetic(bits, lanes) => {
                *arithmetic.entry((bits, lanes)).or_default() += 1
            }
            Work::PackedMove(bits) => *moves.entry((bits, 0)).or_default() += 1,
            Work::Other => {}
        }
    }
    let [packed, moved]: [usize; 2] = [&arithmetic, &moves].map(|counts| counts.values().sum());
    // A few packed instructions do not make a loop of scalar ones packed.
    let is_packed = packed >= scalar && 12 * packed + 6 * moved >= instructions.len();
    // A sort of 16-byte values has packed moves too, and so has a copy with a test for each.
    let branches =
        instructions.iter().filter(|i| i.flow_control() == FlowControl::ConditionalBranch);
    let is_in_doubt = is_packed && packed == 0 && branches.count() > 1;
    let commonest =
        if packed > 0 { arithmetic } else { moves }.into_iter().max_by_key(|(_, count)| *count);
    match commonest {
        _ if is_in_doubt => Code::Unknown,
        Some(((bits, lanes), _)) if is_packed => Code::Packed { bits, lanes, gathers },
        _ if scalar > 0 && 8 * scalar >= instructions.len() => Code::ScalarFloatingPoint,
        _ => Code::Scalar,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a loop of `body`, `dec ecx` and `jnz`, from a sample on the `dec`.
    fn code_of(body: &[u8]) -> Code {
        let bytes = [body, &[0xff, 0xc9, 0x75, (-4 - body.len() as i8) as u8, 0xc3]].concat();
        judge(&loop_around(0x1000 + body.len() as u64, |from| {
            bytes[from as usize - 0x1000..].into()
        }))
    }

    #[test]
    fn loops_are_judged_by_their_arithmetic() {
        let packed = |bits, lanes| Code::Packed { bits, lanes, gathers: false };
        let (addss, addps, movups) =
            ([0xf3, 0x0f, 0x58, 0xc1], [0x0f, 0x58, 0xc1], [0x0f, 0x10, 0x0f]);
        assert_eq!(code_of(&[&movups[..], &addss].concat()), Code::ScalarFloatingPoint);
        assert_eq!(code_of(&[&addps[..], &addss, &addss].concat()), Code::ScalarFloatingPoint);
        assert_eq!(code_of(&addps), packed(128, 4));
        assert_eq!(code_of(&movups), packed(128, 0));
        assert_eq!(code_of(&[&movups[..], &[0x74, 0]].concat()), Code::Unknown);
        // vaddpd ymm, vpaddb ymm, vaddps zmm, add eax
        assert_eq!(code_of(&[0xc5, 0xfd, 0x58, 0xc1]), packed(256, 4));
        assert_eq!(code_of(&[0xc5, 0xfd, 0xfc, 0xc1]), packed(256, 32));
        assert_eq!(code_of(&[0x62, 0xf1, 0x7c, 0x48, 0x58, 0xc1]), packed(512, 16));
        assert_eq!(code_of(&[0x01, 0xd8]), Code::Scalar);
        // vgatherdps ymm0, [rax+ymm1*4], ymm2
        let gather = code_of(&[0xc4, 0xe2, 0x6d, 0x92, 0x04, 0x88]);
        assert_eq!(gather, Code::Packed { bits: 256, lanes: 8, gathers: true });
    }

    #[test]
    fn code_that_cannot_be_read_is_unknown() {
        assert_eq!(Reader::of(std::process::id()).code_at(8), None);
    }
}
