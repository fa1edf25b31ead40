//! The task that needs no download: digits of seven segments, moved, stretched, slanted and noisy.

use fastrand::Rng;

use super::data::Examples;
use super::{Dataset, Shape};

const SIDE: usize = 28;
const TRAINING: usize = 4096;
const HELD_OUT: usize = 1000;
/// The corners of a figure of eight, as x and y about its middle.
const CORNERS: [[f32; 2]; 6] =
    [[-1.0, -1.0], [1.0, -1.0], [-1.0, 0.0], [1.0, 0.0], [-1.0, 1.0], [1.0, 1.0]];
/// The corners that each segment joins, clockwise from the top, and then the middle one.
const SEGMENTS: [[usize; 2]; 7] = [[0, 1], [1, 3], [3, 5], [5, 4], [4, 2], [2, 0], [2, 3]];
/// The segments of each digit, from the lowest bit.
const DIGITS: [u8; 10] = [0x3f, 0x06, 0x5b, 0x4f, 0x66, 0x6d, 0x7d, 0x07, 0x7f, 0x6f];
/// The dabs of a pen along a segment, which is shorter than this in pixels.
const DABS: u8 = 16;

impl Dataset {
    /// Draws the digits. The same seed gives the same ones.
    pub fn digits(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shape = Shape { height: SIDE, width: SIDE, classes: DIGITS.len() };
        Self { shape, training: draw(TRAINING, &mut random), held_out: draw(HELD_OUT, &mut random) }
    }
}

fn draw(count: usize, random: &mut Rng) -> Examples {
    let labels: Vec<_> = (0..count).map(|_| random.u8(..DIGITS.len() as u8)).collect();
    let mut pixels = vec![0; count * SIDE * SIDE];
    // Noise, of up to a quarter of white.
    for eight in pixels.as_chunks_mut().0 {
        *eight = (random.u64(..) & u64::from_le_bytes([63; 8])).to_le_bytes();
    }
    for (image, &label) in pixels.chunks_mut(SIDE * SIDE).zip(&labels) {
        draw_digit(image, DIGITS[usize::from(label)], random);
    }
    Examples { pixels, labels }
}

fn draw_digit(image: &mut [u8], segments: u8, random: &mut Rng) {
    let mut between = |low: f32, high: f32| low + (high - low) * random.f32();
    let (middle, half) =
        ([between(11.0, 16.0), between(11.5, 15.5)], [between(3.5, 6.0), between(7.0, 10.0)]);
    let (slant, ink) = (between(-2.5, 2.5), between(150.0, 255.0) as u8);
    let corners = CORNERS.map(|[x, y]| {
        let (x, y) = (middle[0] + x * half[0] + y * slant, middle[1] + y * half[1]);
        [x + between(-1.0, 1.0), y + between(-1.0, 1.0)]
    });
    let lit = SEGMENTS.iter().enumerate().filter(|(bit, _)| segments >> bit & 1 == 1);
    for [from, to] in lit.map(|(_, ends)| ends.map(|end| corners[end])) {
        for dab in 0..=DABS {
            let along = f32::from(dab) / f32::from(DABS);
            let x = ((from[0] + (to[0] - from[0]) * along) as usize).min(SIDE - 2);
            let y = ((from[1] + (to[1] - from[1]) * along) as usize).min(SIDE - 2);
            let at = y * SIDE + x;
            (image[at], image[at + 1], image[at + SIDE], image[at + SIDE + 1]) =
                (ink, ink, ink, ink);
        }
    }
}
