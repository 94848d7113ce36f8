//! A demangled C++ name as a tree. A profile stores names as text, so the demangler's own tree is
//! gone by the time of a report.

/// PyTorch's deepest names have about 20 levels.
const MAX_DEPTH: usize = 64;
const ANONYMOUS: &str = "(anonymous namespace)";
const CALL_OPERATOR: &str = "operator()";
const LAMBDA: &str = "{lambda";

/// A type, a value or a function: `a::b<c>::d(e)` has three segments.
pub type Path<'a> = Vec<Segment<'a>>;

#[derive(Debug, Default)]
pub struct Segment<'a> {
    /// For a lambda, its number, such as `#2`.
    pub word: &'a str,
    pub arguments: Vec<Path<'a>>,
    pub parameters: Vec<Path<'a>>,
}

impl Segment<'_> {
    pub fn is_lambda(&self) -> bool {
        self.word.starts_with('#')
    }

    pub fn is_call_operator(&self) -> bool {
        self.word == CALL_OPERATOR
    }

    pub fn is_value(&self) -> bool {
        self.word.starts_with(|c: char| c.is_ascii_digit() || c == '-')
            || matches!(self.word, "true" | "false")
    }
}

/// The function or type that `name` stands for, without its return type.
pub fn parse(name: &str) -> Option<Path<'_>> {
    let mut parser = Parser { rest: name, depth: 0 };
    parser.path().filter(|path| parser.rest.is_empty() && !path.is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// What stands between brackets, after the opening one.
    fn list(&mut self, close: &str) -> Option<Vec<Path<'a>>> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())?;
        let mut paths = Vec::new();
        loop {
            paths.extend(Some(self.path()?).filter(|path| !path.is_empty()));
            if !self.eat(",") {
                self.depth -= 1;
                return self.eat(close).then_some(paths);
            }
        }
    }

    /// Of several paths in a row it keeps the last: the others are a return type or a cast.
    fn path(&mut self) -> Option<Path<'a>> {
        let (mut path, mut continues) = (Path::new(), false);
        loop {
            self.rest = self.rest.trim_start_matches([' ', '*', '&', '!']);
            if self.rest.is_empty() || self.rest.starts_with([',', '>', ')']) {
                return Some(path);
            } else if self.eat("::") {
                continues = true;
            } else if self.eat(ANONYMOUS) {
                if !continues {
                    path.clear();
                }
            } else if self.eat("(") {
                self.list(")")?;
            } else {
                let segment = self.segment()?;
                if !matches!(segment.word, "const" | "volatile" | "restrict") {
                    if !std::mem::take(&mut continues) {
                        path.clear();
                    }
                    path.push(segment);
                }
            }
        }
    }

    fn segment(&mut self) -> Option<Segment<'a>> {
        let mut segment = Segment::default();
        if self.eat(LAMBDA) {
            self.eat("(").then_some(())?;
            segment.parameters = self.list(")")?;
            segment.word = self.take(self.rest.find('}')?);
            return self.eat("}").then_some(segment);
        }
        segment.word = self.word()?;
        if self.eat("<") {
            segment.arguments = self.list(">")?;
        }
        if self.eat("(") {
            segment.parameters = self.list(")")?;
        }
        Some(segment)
    }

    fn word(&mut self) -> Option<&'a str> {
        const SEVERAL_WORDS: [&str; 9] = [
            CALL_OPERATOR,
            "unsigned long long",
            "unsigned long",
            "unsigned int",
            "unsigned short",
            "unsigned char",
            "signed char",
            "long long",
            "long double",
        ];
        let length = match SEVERAL_WORDS.iter().find(|words| self.rest.starts_with(*words)) {
            Some(words) => words.len(),
            None => self.rest.find(|c| "<>(),: *&".contains(c)).unwrap_or(self.rest.len()),
        };
        (length > 0).then(|| self.take(length))
    }
}
