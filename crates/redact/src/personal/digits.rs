//! Reads digits as people group them: `+41 (0)44 668 18 00`, `4111-1111-1111-1111`.

const MAX_GROUPS: usize = 8;
const MAX_DIGITS: usize = 19;

#[derive(Clone, Copy, Default)]
struct Group {
    /// The separator before the group, or 0 if there is none. Every kind of space is ` `, and every kind of dash `-`.
    joint: u8,
    in_brackets: bool,
    /// Where it ends in the text, after any bracket.
    end: usize,
}

/// A sequence of groups of digits, up to as many as the longest number can have.
#[derive(Clone, Copy, Default)]
pub(super) struct Digits {
    pub plus: bool,
    groups: [Group; MAX_GROUPS],
    lengths: [u8; MAX_GROUPS],
    group_count: usize,
    digits: [u8; MAX_DIGITS],
    digit_count: usize,
}

impl Digits {
    pub fn read(text: &str) -> Self {
        let mut read = Self { plus: text.starts_with('+') || text.starts_with("(+"), ..Self::default() };
        // `(+44) 20 …` has its plus inside the brackets.
        let mut at = usize::from(text.starts_with('+'));
        let mut joint = 0;
        while read.group_count < MAX_GROUPS {
            let in_brackets = text[at..].starts_with('(');
            let start = at + usize::from(in_brackets) + usize::from(at == 0 && read.plus);
            let length = text[start..].bytes().take(MAX_DIGITS + 1).take_while(u8::is_ascii_digit).count();
            let Some(room) = read.digits.get_mut(read.digit_count..read.digit_count + length) else { break };
            if length == 0 || (in_brackets && !text[start + length..].starts_with(')')) {
                break;
            }
            room.copy_from_slice(&text.as_bytes()[start..start + length]);
            at = start + length + usize::from(in_brackets);
            read.groups[read.group_count] = Group { joint, in_brackets, end: at };
            read.lengths[read.group_count] = length as u8;
            read.group_count += 1;
            read.digit_count += length;

            let next = text[at..].chars().next();
            joint = next.and_then(joint_of).unwrap_or(0);
            at += next.filter(|_| joint != 0).map_or(0, char::len_utf8);
        }
        read
    }

    /// Returns the digits without their last group, or `None` if there is only one.
    pub fn shorter(&self) -> Option<Self> {
        let group_count = self.group_count.checked_sub(1).filter(|&count| count > 0)?;
        Some(Self { group_count, digit_count: self.digit_count - usize::from(self.lengths[group_count]), ..*self })
    }

    pub fn digits(&self) -> &[u8] {
        &self.digits[..self.digit_count]
    }

    /// How many digits each group has.
    pub fn shape(&self) -> &[u8] {
        &self.lengths[..self.group_count]
    }

    /// The number that the first `count` digits make.
    pub fn leading(&self, count: usize) -> u32 {
        self.digits().iter().take(count).fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
    }

    pub fn byte_length(&self) -> usize {
        self.groups().last().map_or(0, |group| group.end)
    }

    pub fn joints(&self) -> impl Iterator<Item = u8> {
        self.groups().iter().skip(1).map(|group| group.joint)
    }

    /// Whether one of `marks` joins all the groups, and none is in brackets.
    pub fn is_joined_by(&self, marks: &[u8]) -> bool {
        self.bracketed().is_none() && marks.iter().any(|&mark| self.joints().all(|joint| joint == mark))
    }

    /// Returns the index of the first group that is in brackets.
    pub fn bracketed(&self) -> Option<usize> {
        self.groups().iter().position(|group| group.in_brackets)
    }

    fn groups(&self) -> &[Group] {
        &self.groups[..self.group_count]
    }
}

pub(super) fn joint_of(c: char) -> Option<u8> {
    match c {
        ' ' | '\u{a0}' | '\u{2009}' | '\u{202f}' => Some(b' '),
        '-' | '\u{2010}'..='\u{2013}' => Some(b'-'),
        '.' | '/' => Some(c as u8),
        _ => None,
    }
}
