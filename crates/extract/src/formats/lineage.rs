//! Follows a style or a form's field to those that it inherits from.

/// The most ancestors to follow, since a file can make them a cycle.
const MAX_ANCESTORS: usize = 16;

/// Returns `first`, and then each of its ancestors.
pub fn of<T>(first: Option<T>, parent: impl FnMut(&T) -> Option<T>) -> impl Iterator<Item = T> {
    std::iter::successors(first, parent).take(MAX_ANCESTORS)
}
