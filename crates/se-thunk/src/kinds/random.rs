//! Random numbers.

use se_core::{DType, Result};
use se_rng::{Distribution, Generator, Random as _, RandomSource};

use crate::{Access, Action, Kind, Operand, Region, Setup};

/// Fills a region with random numbers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Random {
    /// Where the numbers start.
    pub seed: RandomSeed,
    /// What is drawn.
    pub distribution: Distribution,
    /// The element type.
    pub dtype: DType,
    /// What is written, whole.
    pub output: Region,
}

/// Where the numbers of a [`Random`] start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RandomSeed {
    /// At a generator's seed and offset, so each execution draws the same numbers.
    Fixed(Generator),
    /// At the [seed and offset](Generator::state) in these two `u64`. The offset is moved past the
    /// numbers, so each execution draws new ones.
    State(Region),
}

impl Random {
    /// Fills `output` with elements of `dtype`.
    pub fn new(seed: RandomSeed, distribution: Distribution, dtype: DType, output: Region) -> Self {
        Self { seed, distribution, dtype, output }
    }
}

impl Kind for Random {
    fn name(&self) -> &str {
        "random"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        self.distribution.check(self.dtype)?;
        let len = self.output.count("the output", self.dtype)?;
        let output = Operand::new("the output", self.output, Access::Overwrite);
        let mut operands = vec![output.holding(self.dtype, len)];
        if let RandomSeed::State(state) = self.seed {
            operands.push(Operand::new("the state", state, Access::Update).holding(DType::U64, 2));
        }
        Ok(operands)
    }

    fn details(&self) -> String {
        let drawn = format!("{:?} of {}", self.distribution, self.dtype);
        match &self.seed {
            RandomSeed::Fixed(it) => format!("{drawn}, seed {} at {}", it.seed(), it.offset()),
            RandomSeed::State(_) => drawn,
        }
    }

    fn initialize(&self, _setup: &mut Setup<'_>) -> Result<Action> {
        let Self { seed, distribution, dtype, .. } = self.clone();
        Ok(Action::new(move |stream, views| {
            let mut seed = seed.clone();
            let source = match &mut seed {
                RandomSeed::Fixed(generator) => RandomSource::Generator(generator),
                RandomSeed::State(_) => RandomSource::State(views.output(1)?),
            };
            stream.random_bytes(source, distribution, dtype, views.output(0)?)
        }))
    }
}
