use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use uuid::Uuid;

use crate::{
    Key, kernels,
    keyword::Census,
    meaning::{Nearest, Vector},
    segment::{Asks, Embedded, Indexed, Kind, Said, Segment},
    terms::{Counted, query_terms},
    word_vectors::{AskedVector, WordVectors},
};

fn values(random: &mut StdRng, size: usize) -> Vec<f32> {
    (0..size).map(|_| (0..4).map(|_| random.random_range(-1.0..1.0)).sum()).collect()
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

fn passages(random: &mut StdRng, count: i64) -> (Vec<Indexed>, Vec<Embedded>) {
    let one = |sequence: i64| {
        let word = |_| format!("w{} ", random.random_range(0..30) * random.random_range(0..30));
        let text = String::from_iter((0..sequence % 20).map(word))
            + ["", "Die Bücher sind verkauft"][usize::from(sequence % 7 == 0)];
        let said = Said { speaker: format!("s{}", sequence % 3), time: -sequence, asks: Asks::Within };
        let vector = Vector::new(&values(random, 70)).unwrap();
        let words = WordVectors::new([&values(random, 70)[..]].into_iter().take(sequence as usize % 2));
        (Indexed { sequence, part: 0, terms: Counted::of(&text), said }, Embedded { sequence, part: 0, vector, words })
    };
    (1..=count).map(one).unzip()
}

fn pack(indexed: &[Indexed], embedded: &[Embedded]) -> Vec<Segment> {
    Segment::of_words(indexed.to_vec()).into_iter().chain(Segment::of_vectors("m", embedded.to_vec())).collect()
}

fn search(segments: &[Segment], query: &Vector, passages: u64) -> [Vec<(Key, f64)>; 2] {
    let words = || segments.iter().filter_map(|one| if let Segment::Words(words) = one { Some(words) } else { None });
    let mut census = Census::new(query_terms("w0 w12 w36 Buch absent"));
    words().for_each(|segment| census.add(segment));
    let mut scan = census.into_scan(50);
    let mut nearest = Nearest::new("m", query.clone(), 50, passages);
    for segment in segments {
        match segment {
            Segment::Words(words) => scan.add(Uuid::nil(), words, &|sequence| sequence % 5 > 0),
            Segment::Vectors(vectors) => nearest.add(Uuid::nil(), vectors, &|sequence| sequence % 5 > 0),
        }
    }
    [scan.finish().0.into_iter().map(|one| (one.key, one.bm25)).collect(), nearest.finish()]
}

#[test]
fn a_scan_gives_the_same_however_the_passages_are_divided_stored_and_merged() {
    let random = &mut StdRng::seed_from_u64(1);
    let (mut indexed, mut embedded) = passages(random, 5000);
    let query = Vector::new(&values(random, 70)).unwrap();
    let whole = pack(&indexed[..4500], &embedded[..4500]);
    indexed.shuffle(random);
    embedded.shuffle(random);
    let pieces = indexed.chunks(37).zip(embedded.chunks(37)).flat_map(|(indexed, embedded)| pack(indexed, embedded));
    let pieces = Vec::from_iter(pieces.map(|piece| Segment::decode(piece.kind(), &piece.encode()).unwrap()));

    let apart = Vec::from_iter(pieces.chunks(6).flat_map(|some| Segment::merge(some, |sequence| sequence <= 4500)));

    for passages in [4500, 1_000_000] {
        let found = search(&whole, &query, passages);
        assert!(found.iter().all(|half| half.len() == 50 && half.iter().all(|(key, _)| key.sequence % 5 > 0)));
        assert_eq!(search(&apart, &query, passages), found);
    }
    let bytes = |segments: &[Segment]| Vec::from_iter(segments.iter().map(Segment::encode));
    assert!(bytes(&Segment::merge(&apart, |_| true)) == bytes(&whole));
}

#[test]
fn a_large_scan_finds_the_vectors_that_are_truly_nearest() {
    let random = &mut StdRng::seed_from_u64(2);
    let query = values(random, 384);
    let blend =
        |share: f32| Vec::from_iter(values(random, 384).iter().zip(&query).map(|(own, query)| own + share * query));
    let all =
        Vec::from_iter((0..25_000).map(|at| if at % 2500 == 1 { 0.3 + at as f32 / 25_000.0 } else { 0.0 }).map(blend));
    let embed = |(sequence, values): (i64, &Vec<f32>)| Embedded {
        sequence,
        part: 0,
        vector: Vector::new(values).unwrap(),
        words: WordVectors::default(),
    };
    let segments = Segment::of_vectors("m", (0..).zip(&all).map(embed).collect());

    let [_, found] = search(&segments, &Vector::new(&query).unwrap(), 25_000);

    assert!(found[..10].iter().all(|(key, _)| key.sequence % 2500 == 1));
    assert!(found.iter().all(|(key, score)| (score - cosine(&query, &all[key.sequence as usize])).abs() < 0.003));
}

#[test]
fn a_damaged_segment_is_refused_or_can_be_read_without_a_panic() {
    let random = &mut StdRng::seed_from_u64(3);
    let (indexed, embedded) = passages(random, 8);
    let query = embedded[0].vector.clone();
    let mut refused = 0;
    for segment in pack(&indexed, &embedded) {
        for at in 0..segment.encode().len() {
            let mut bytes = segment.encode();
            bytes[at] = random.random();
            let opened = Vec::from_iter(Segment::decode(segment.kind(), &bytes));
            refused += usize::from(opened.is_empty());
            search(&Segment::merge(&opened, |_| true), &query, 8);
        }
    }
    assert!(refused > 0 && Segment::decode(Kind::Vectors, &[]).is_none());
}

#[test]
fn a_word_matches_the_nearest_word_of_a_passage() {
    let random = &mut StdRng::seed_from_u64(4);
    let words = Vec::from_iter((0..100).map(|_| values(random, 384)));
    let kept = WordVectors::new(words.iter().map(Vec::as_slice));
    let passage = Embedded { sequence: 1, part: 0, vector: Vector::new(&words[0]).unwrap(), words: kept };
    let [Segment::Vectors(segment)] = &Segment::of_vectors("m", vec![passage])[..] else { panic!() };

    let best = |word: usize| AskedVector::new(&words[word]).best_in(segment, 0, &mut Default::default());

    assert!(best(0) > 0.75 && best(63) > 0.75, "the first 64 are kept");
    assert!(best(64) < 0.25);
}

#[test]
fn sign_bits_differ_where_the_signs_do() {
    let random = &mut StdRng::seed_from_u64(5);
    for size in [1, 63, 384, 385] {
        let [a, b] = [(); 2].map(|()| Vec::<u8>::from_iter((0..size).map(|_| random.random())));
        let mut counts = Vec::new();
        kernels::differences(&Vec::from_iter(kernels::signs(&a)), &Vec::from_iter(kernels::signs(&b)), &mut counts);
        assert_eq!(counts, [a.iter().zip(&b).filter(|(a, b)| (**a > 127) != (**b > 127)).count() as u32]);
    }
}

#[test]
fn a_vector_is_scaled_or_refused() {
    assert_eq!(Vector::new(&[0.0, 5.0, -2.5]).unwrap().bytes(), [0, 127, 192]);
    assert!([vec![], vec![1.0; 3073], vec![f32::NAN]].iter().all(|values| Vector::new(values).is_none()));
}
