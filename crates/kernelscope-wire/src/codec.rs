//! The layout of an event: a header word, then its fields as 64-bit words.
//!
//! The header holds the kind in bits 0-7, the number of words that follow in bits 8-31, and the
//! event's bracketed id in bits 32-63. Decoding checks everything: the bytes come from memory
//! that another process can write.

/// A value that can be part of an event.
pub(crate) trait Field<'a>: Sized {
    fn words(&self) -> usize {
        1
    }
    fn encode(&self, put: &mut impl FnMut(u64));
    fn decode(words: &mut &'a [u64]) -> Option<Self>;
}

impl Field<'_> for u64 {
    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        put(*self);
    }
    #[inline(always)]
    fn decode(words: &mut &[u64]) -> Option<Self> {
        words.split_off_first().copied()
    }
}

impl Field<'_> for u32 {
    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        put((*self).into());
    }
    #[inline(always)]
    fn decode(words: &mut &[u64]) -> Option<Self> {
        u64::decode(words)?.try_into().ok()
    }
}

impl Field<'_> for bool {
    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        put((*self).into());
    }
    #[inline(always)]
    fn decode(words: &mut &[u64]) -> Option<Self> {
        Some(u64::decode(words)? != 0)
    }
}

impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    #[inline(always)]
    fn words(&self) -> usize {
        1 + self.as_ref().map_or(0, T::words)
    }
    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        self.is_some().encode(put);
        if let Some(value) = self {
            value.encode(put);
        }
    }
    #[inline(always)]
    fn decode(words: &mut &'a [u64]) -> Option<Self> {
        Some(if bool::decode(words)? { Some(T::decode(words)?) } else { None })
    }
}

impl<'a> Field<'a> for &'a [u64] {
    #[inline(always)]
    fn words(&self) -> usize {
        1 + self.len()
    }
    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        put(self.len() as u64);
        self.iter().copied().for_each(put);
    }
    #[inline(always)]
    fn decode(words: &mut &'a [u64]) -> Option<Self> {
        let len = usize::try_from(u64::decode(words)?).ok()?;
        words.split_off(..len)
    }
}

impl<'a> Field<'a> for &'a str {
    fn words(&self) -> usize {
        1 + self.len().div_ceil(8)
    }
    fn encode(&self, put: &mut impl FnMut(u64)) {
        put(self.len() as u64);
        for piece in self.as_bytes().chunks(8) {
            let mut word = [0; 8];
            word[..piece.len()].copy_from_slice(piece);
            put(u64::from_ne_bytes(word));
        }
    }
    fn decode(words: &mut &'a [u64]) -> Option<Self> {
        let len = usize::try_from(u64::decode(words)?).ok()?;
        let bytes: &[u8] = bytemuck::cast_slice(words.split_off(..len.div_ceil(8))?);
        str::from_utf8(&bytes[..len]).ok()
    }
}

#[inline(always)]
pub(crate) fn header(kind: u8, body_words: usize, id: u32) -> u64 {
    u64::from(kind) | (body_words as u64) << 8 | u64::from(id) << 32
}

macro_rules! word_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$variant_doc])* $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl crate::codec::Field<'_> for $name {
            fn encode(&self, put: &mut impl FnMut(u64)) {
                put(*self as u64);
            }
            fn decode(words: &mut &[u64]) -> Option<Self> {
                Self::ALL.get(u32::decode(words)? as usize).copied()
            }
        }
    };
}

/// Makes `Event` and its encoding from one list.
macro_rules! events {
    ($(
        $(#[$doc:meta])*
        $name:ident $([$id:ident: u32])? { $($field:ident: $type:ty),* $(,)? }
    ),* $(,)?) => {
        use crate::codec::{Field, header};

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event<'a> {
            $($(#[$doc])* $name { $($id: u32,)? $($field: $type),* }),*
        }

        enum Kind { $($name),* }

        #[allow(non_upper_case_globals)]
        mod kind {
            $(pub const $name: u8 = super::Kind::$name as u8;)*
        }

        impl<'a> Event<'a> {
            /// Its length in words, with the header.
            #[inline(always)]
            pub fn words(&self) -> usize {
                match self {
                    $(Self::$name { $($field,)* .. } => 1 $(+ $field.words())*),*
                }
            }

            /// The number of words that follow `header`.
            #[inline(always)]
            pub fn body_words(header: u64) -> usize {
                (header as u32 >> 8) as usize
            }

            #[inline(always)]
            pub fn encode(&self, mut put: impl FnMut(u64)) {
                match self {
                    $(Self::$name { $($id,)? $($field),* } => {
                        put(header(kind::$name, self.words() - 1, 0 $(| *$id)?));
                        $($field.encode(&mut put);)*
                    })*
                }
            }

            /// Hands the event to `handle`, if the words are one. A callback lets the compiler join
            /// the choice of kind here with the caller's own.
            #[inline(always)]
            pub fn decode(header: u64, mut body: &'a [u64], mut handle: impl FnMut(Self)) -> Option<()> {
                match header as u8 {
                    $(kind::$name => {
                        $(let $field = Field::decode(&mut body)?;)*
                        body.is_empty().then_some(())?;
                        handle(Self::$name { $($id: (header >> 32) as u32,)? $($field),* });
                    })*
                    _ => return None,
                }
                Some(())
            }
        }
    };
}

pub(crate) use {events, word_enum};
