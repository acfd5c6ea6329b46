//! Finds the column of a table's cell, where cells from the rows above reach down beside it.

/// Cells past this column cover nothing below them, which keeps the time for each cell bounded.
const MAX_COLUMNS: usize = 64;

#[derive(Default)]
pub struct Grid {
    /// For each column, how many rows it is still covered for, this one included.
    covered: Vec<usize>,
    column: usize,
}

impl Grid {
    pub fn next_row(&mut self) {
        self.covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
        self.column = 0;
    }

    /// Places a cell, and returns how many covered columns come before it.
    pub fn place(&mut self, [columns, rows]: [usize; 2]) -> usize {
        let passed = self.covered.iter().skip(self.column).take_while(|rows| **rows > 0).count();
        let start = self.column + passed;
        self.column = start.saturating_add(columns).min(MAX_COLUMNS);
        self.covered.resize(self.covered.len().max(self.column), 0);
        self.covered.iter_mut().take(self.column).skip(start).for_each(|covered| *covered = rows);
        passed
    }
}
