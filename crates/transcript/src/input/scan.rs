//! Finds where a JSON value ends, without checking it. So one invalid value need not hide those after it.

pub(super) struct Scan {
    /// Whether the value is outside any array, and so may be a line of JSON Lines.
    is_alone: bool,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    on_first_line: bool,
    at_line_start: bool,
    /// The last byte outside a string that is not white space.
    last: u8,
    /// About how many values it holds, by its commas and brackets.
    pub values: usize,
}

impl Scan {
    pub fn new(is_alone: bool) -> Self {
        Self {
            is_alone,
            depth: 0,
            in_string: false,
            is_escaped: false,
            on_first_line: true,
            at_line_start: false,
            last: 0,
            values: 0,
        }
    }

    /// Reads the value's next bytes. If it ends among them, returns how many of them belong to it.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if self.in_string && !self.is_escaped {
                at += memchr::memchr3(b'"', b'\\', b'\n', &bytes[at..])?;
            }
            let byte = bytes[at];
            if self.ends_before(byte) {
                return Some(at);
            }
            at += 1;
            if self.ends_with(byte) {
                return Some(at);
            }
        }
        None
    }

    /// Whether the value is a bare word that `byte` ends, or a line of JSON Lines that was cut short.
    fn ends_before(&self, byte: u8) -> bool {
        match byte {
            b'\n' if self.in_string => self.is_alone && self.on_first_line,
            _ if self.in_string => false,
            b'\n' => self.depth == 0,
            b',' | b']' => self.depth == 0 && !self.is_alone,
            b'{' => self.is_alone && self.at_line_start && !matches!(self.last, b'[' | b',' | b':'),
            _ => false,
        }
    }

    fn ends_with(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = byte != b'"' || self.is_escaped;
            self.is_escaped = byte == b'\\' && !self.is_escaped;
            return false;
        }
        match byte {
            b' ' | b'\t' | b'\r' => return false,
            b'\n' => self.on_first_line = false,
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' if self.depth == 1 => return true,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.values += usize::from(matches!(byte, b',' | b'{' | b'['));
        self.at_line_start = byte == b'\n';
        if !self.at_line_start {
            self.last = byte;
        }
        false
    }
}
