//! What holds inside one of an RTF file's groups, and which control words say where its text goes.

use crate::prose::Script;

#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Body,
    /// Footnotes, comments, headers and footers, which follow the body.
    Notes,
    Fonts,
    Styles,
    /// A shape's description. Only its text box is read.
    Shape,
    Skipped,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub destination: Destination,
    pub font: Option<i32>,
    pub style: i32,
    pub script: Script,
    pub is_hidden: bool,
    pub is_deleted: bool,
    /// How many characters follow each `\u`, for readers that do not know it.
    pub stand_ins: usize,
    /// Whether the group is an element of an equation.
    pub is_math: bool,
}

impl Group {
    pub const FIRST: Self = Self {
        destination: Destination::Body,
        font: None,
        style: 0,
        script: Script::Normal,
        is_hidden: false,
        is_deleted: false,
        stand_ins: 1,
        is_math: false,
    };

    /// Applies a control word that formats text.
    pub fn format(&mut self, word: &str, number: Option<i32>) {
        let is_on = number != Some(0);
        match word {
            "f" => self.font = number,
            "s" => self.style = number.unwrap_or(0),
            "cs" | "ts" | "ds" if self.destination == Destination::Styles => self.destination = Destination::Skipped,
            "uc" => self.stand_ins = number.unwrap_or(1).clamp(0, 8) as usize,
            "v" => self.is_hidden = is_on,
            "deleted" => self.is_deleted = is_on,
            "super" | "up" if is_on => self.script = Script::Raised,
            "sub" | "dn" if is_on => self.script = Script::Lowered,
            "strike" | "striked" if is_on => self.script = Script::Struck,
            "nosupersub" | "super" | "sub" | "strike" | "striked" => self.script = Script::Normal,
            "plain" => {
                *self = Self { font: None, script: Script::Normal, is_hidden: false, is_deleted: false, ..*self }
            }
            _ => {}
        }
    }
}

/// Returns where the text after a control word goes, if the word changes that. `is_optional` is for one after `\*`.
pub fn destination(word: &str, is_optional: bool) -> Option<Destination> {
    Some(match word {
        "fonttbl" => Destination::Fonts,
        "stylesheet" => Destination::Styles,
        "footnote" | "annotation" | "header" | "headerl" | "headerr" | "headerf" | "footer" | "footerl" | "footerr"
        | "footerf" => Destination::Notes,
        "shpinst" | "do" => Destination::Shape,
        "shptxt" | "dptxbxtext" => Destination::Body,
        "colortbl" | "info" | "pict" | "nonshppict" | "shprslt" | "fldinst" | "sp" | "objdata" | "xe" | "tc"
        | "nonesttables" | "mmathPict" | "mmathPr" | "listtable" | "listoverridetable" | "revtbl" | "pn" => {
            Destination::Skipped
        }
        "moMath" | "moMathPara" | "nesttableprops" => return None,
        _ if is_optional => Destination::Skipped,
        _ => return None,
    })
}

/// Returns the character that a control word or symbol stands for.
pub fn character(word: &str) -> Option<&str> {
    Some(match word {
        "\\" | "{" | "}" => word,
        "~" | "tab" | "emspace" | "enspace" | "qmspace" => " ",
        "_" => "-",
        "emdash" => "—",
        "endash" => "–",
        "bullet" => "•",
        "lquote" => "‘",
        "rquote" => "’",
        "ldblquote" => "“",
        "rdblquote" => "”",
        "zwnj" => "\u{200c}",
        "zwj" => "\u{200d}",
        _ => return None,
    })
}
