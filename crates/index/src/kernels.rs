//! The inner loops. Each is compiled for several sets of vector instructions, and the processor's best is chosen at run
//! time. They work in whole numbers, so every processor gives the same result.

use multiversion::multiversion;

/// Returns the dot product of two vectors of signed bytes.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vnni", "x86_64+avx2"))]
pub fn dot(a: &[u8], b: &[u8]) -> i32 {
    a.iter().zip(b).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed())).sum()
}

/// Replaces `counts` with the number of bits in which each of `rows` differs from `query`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt"))]
pub fn differences(query: &[u64], rows: &[u64], counts: &mut Vec<u32>) {
    // With a length that the compiler knows, it compares several rows at once.
    #[inline(always)]
    fn count<const WORDS: usize>(query: &[u64; WORDS], rows: &[u64], counts: &mut [u32]) {
        for (count, row) in counts.iter_mut().zip(rows.as_chunks::<WORDS>().0) {
            *count = (0..WORDS).map(|at| (row[at] ^ query[at]).count_ones()).sum();
        }
    }
    counts.resize(rows.len() / query.len(), 0);
    if let Ok(usual) = <&[u64; 6]>::try_from(query) {
        return count(usual, rows, counts);
    }
    for (count, row) in counts.iter_mut().zip(rows.chunks_exact(query.len())) {
        *count = row.iter().zip(query).map(|(a, b)| (a ^ b).count_ones()).sum();
    }
}

/// Returns the sign bits of signed bytes, 64 to a number.
pub fn signs(values: &[u8]) -> impl Iterator<Item = u64> {
    values.chunks(64).map(|chunk| {
        let mut padded = [0; 64];
        padded[..chunk.len()].copy_from_slice(chunk);
        // The product gathers the top bit of each of eight bytes in its own top byte.
        let gather = |eight: &[u8; 8]| {
            (u64::from_le_bytes(*eight) & 0x8080_8080_8080_8080).wrapping_mul(0x2_0408_1020_4081) >> 56
        };
        padded.as_chunks().0.iter().fold(0, |bits, eight| bits << 8 | gather(eight))
    })
}
