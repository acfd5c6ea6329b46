//! Reads a fraction whose figures are stacked, as an equation draws it.

use super::line::Mark;

/// If `next` is a figure under the figures that end `line`, this rewrites those as one numerator that stands on the line,
/// and returns the height of that line.
pub fn numerator(line: &mut Vec<Mark>, next: &Mark) -> Option<f64> {
    let is_figure = |mark: &Mark| !mark.text.is_empty() && mark.text.bytes().all(|byte| byte.is_ascii_digit());
    let last = line.last().filter(|_| is_figure(next))?;
    let count = line
        .iter()
        .rev()
        .take(4)
        .take_while(|mark| is_figure(mark) && (mark.y - last.y).abs() < 0.1 * last.size)
        .count();
    let [.., before] = &line[..line.len() - count] else { return None };
    let first = line.get(line.len() - count)?;
    // The text before a fraction is between its two figures. That tells it from a column of numbers.
    let is_between = first.y - before.y > 0.2 * next.size && before.y - next.y > 0.2 * next.size;
    let is_under = (next.start - first.start).abs() < 0.6 * next.size && first.y - next.y < 2.0 * next.size;
    // A letter with a power over an index looks the same.
    let is_base = before.text.ends_with(char::is_alphabetic) && first.start - before.end < 0.1 * before.size;
    if !is_between || !is_under || is_base {
        return None;
    }
    let (start, y, size) = (first.start, before.y, before.size);
    let figures = String::from_iter(line.drain(line.len() - count..).map(|mark| mark.text));
    line.push(Mark { text: format!(" {figures}/"), start, end: next.start, y, size });
    Some(y)
}
