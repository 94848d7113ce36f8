//! What the sampler found a thread to be running.

/// The loop that a sample lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// It could not be read, or its kernel is in doubt.
    Unknown,
    /// Integers, branches and moves, one value at a time.
    Scalar,
    ScalarFloatingPoint,
    /// `lanes` is 0 where it only moves or masks whole registers.
    Packed {
        bits: u16,
        lanes: u8,
        gathers: bool,
    },
}

/// Profiles store this number.
impl From<Code> for u32 {
    fn from(code: Code) -> Self {
        match code {
            Code::Unknown => 0,
            Code::Scalar => 1,
            Code::ScalarFloatingPoint => 2,
            Code::Packed { bits, lanes, gathers } => {
                Self::from(bits) << 16 | Self::from(lanes) << 8 | Self::from(gathers)
            }
        }
    }
}

impl From<u32> for Code {
    fn from(word: u32) -> Self {
        match word {
            1 => Self::Scalar,
            2 => Self::ScalarFloatingPoint,
            0x1_0000.. => Self::Packed {
                bits: (word >> 16) as u16,
                lanes: (word >> 8) as u8,
                gathers: word & 1 == 1,
            },
            _ => Self::Unknown,
        }
    }
}
