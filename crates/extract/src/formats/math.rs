//! Writes a formula on one line, as in `(a+b)/2` and `10^6`. It reads MathML, and the markup that Office uses.

use crate::prose::{Gap, Prose};

/// Elements deeper than this only pass their text on, which keeps time linear.
const MAX_DEPTH: usize = 64;
/// Stands for [`Gap::Apart`] until the formula is written.
const APART: char = '\u{1}';

#[derive(Default)]
pub struct Formula {
    open: Vec<Element>,
    too_deep: usize,
}

#[derive(Default)]
struct Element {
    name: String,
    /// The name and the text of each child. Text of its own has no name.
    children: Vec<(String, String)>,
}

impl Formula {
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn open(&mut self, name: &str) {
        if self.open.len() < MAX_DEPTH {
            self.open.push(Element { name: name.to_owned(), children: Vec::new() });
        } else {
            self.too_deep += 1;
        }
    }

    pub fn text(&mut self, text: &str) {
        self.open.last_mut().into_iter().for_each(|element| element.children.push((String::new(), text.to_owned())));
    }

    /// Closes the innermost element. If that ends the formula, it is added to `prose`.
    pub fn close(&mut self, prose: &mut Prose) {
        if self.too_deep > 0 {
            return self.too_deep -= 1;
        }
        let Some(element) = self.open.pop() else { return };
        match self.open.last_mut() {
            // Properties, such as which brackets to draw, are looked up beside the parts that they describe.
            Some(parent) if element.name.ends_with("Pr") => {
                let signs = element.children.into_iter().filter(|(name, _)| name.to_lowercase().ends_with("chr"));
                parent.children.extend(signs);
            }
            Some(parent) => parent.children.push((element.name.clone(), element.written())),
            None => {
                for piece in element.written().split(APART) {
                    prose.gap(Gap::Apart);
                    prose.words(piece);
                }
                prose.gap(Gap::Apart);
            }
        }
    }
}

impl Element {
    fn written(&self) -> String {
        let find = |name: &str| self.children.iter().find(|(child, _)| child == name).map(|(_, text)| text.as_str());
        let part = |name: &str| find(name).unwrap_or_default();
        let elements = || self.children.iter().filter(|(name, _)| !name.is_empty());
        let nth = |index: usize| elements().nth(index).map_or("", |(_, text)| text);
        let joined = |name: &str, with: &str| {
            Vec::from_iter(elements().filter(|(child, _)| child == name).map(|(_, text)| text.as_str())).join(with)
        };
        let all = || String::from_iter(self.children.iter().map(|(_, text)| text.as_str()));
        match self.name.as_str() {
            "annotation" | "annotation-xml" | "mphantom" => String::new(),
            "f" => fraction(part("num"), part("den")),
            "mfrac" => fraction(nth(0), nth(1)),
            "sSub" | "sSup" | "sSubSup" => scripted(part("e"), part("sub"), part("sup")),
            "sPre" => format!("{APART}{}{}", scripted("", part("sub"), part("sup")), part("e")),
            "limLow" => scripted(part("e"), part("lim"), ""),
            "limUpp" => scripted(part("e"), "", part("lim")),
            "nary" => scripted(find("chr").unwrap_or("∫"), part("sub"), part("sup")) + part("e"),
            "msub" | "munder" | "msubsup" | "munderover" => scripted(nth(0), nth(1), nth(2)),
            "msup" | "mover" => scripted(nth(0), "", nth(1)),
            "rad" => root(part("deg"), part("e")),
            "mroot" => root(nth(1), nth(0)),
            "msqrt" => root("", &all()),
            "d" => {
                let inside = joined("e", find("sepChr").unwrap_or("|"));
                format!("{}{inside}{}", find("begChr").unwrap_or("("), find("endChr").unwrap_or(")"))
            }
            "mfenced" => format!("({})", Vec::from_iter(elements().map(|(_, text)| text.as_str())).join(",")),
            "acc" | "groupChr" => part("e").to_owned(),
            "fName" | "mtd" | "mn" => format!("{APART}{}{APART}", all()),
            "mr" => joined("e", ", "),
            "eqArr" => joined("e", "; "),
            "m" => joined("mr", "; "),
            "mtable" => joined("mtr", "; "),
            _ => all(),
        }
    }
}

fn fraction(above: &str, below: &str) -> String {
    format!("{APART}{}/{}{APART}", grouped(above), grouped(below))
}

fn scripted(base: &str, below: &str, above: &str) -> String {
    let script =
        |sign: char, text: &str| if bare(text).is_empty() { String::new() } else { format!("{sign}{}", grouped(text)) };
    format!("{}{}{}{APART}", base.trim_end_matches(APART), script('_', below), script('^', above))
}

fn root(degree: &str, inside: &str) -> String {
    match bare(degree) {
        "" => format!("√{}{APART}", grouped(inside)),
        degree => format!("{APART}{}^(1/{}){APART}", grouped(inside), grouped(degree)),
    }
}

/// Puts brackets around anything but one number or name.
fn grouped(text: &str) -> String {
    let text = bare(text);
    let is_one = text.trim_start_matches(['-', '−']).chars().all(|letter| letter.is_alphanumeric() || letter == '.');
    if is_one { text.to_owned() } else { format!("({text})") }
}

fn bare(text: &str) -> &str {
    text.trim_matches(|letter: char| letter == APART || letter.is_whitespace())
}
