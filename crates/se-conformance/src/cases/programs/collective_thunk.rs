//! The kinds of thunk that replicas do together, on one to four devices.

use se_collective::Reduction::{self, Max, Min, Product, Sum};
use se_core::DType::{I32, U8, U32};
use se_core::Result;
use se_thunk::kinds::{self, AllGather, AllReduce, AllToAll, Arithmetic, ArithmeticOp, Broadcast};
use se_thunk::kinds::{CollectivePermute, Copy, Receive, ReduceScatter, ReplicaId};
use se_thunk::{InitOptions, Program, ProgramBuilder, Region, Replicas, Tensor, Thunk};

use super::{SCHEDULES, assignment, word};
use crate::cases::prelude::*;
use crate::context::or_skip;

cases![
    all_reduce_gives_each_member_the_sum_product_minimum_or_maximum,
    collective_permute_follows_its_pairs_and_zeroes_the_rest,
    all_gather_reduce_scatter_all_to_all_and_broadcast_keep_the_groups_order,
    send_and_receive_pass_along_a_chain,
    collectives_run_in_loops_and_branches,
    what_does_not_fit_the_replicas_is_named,
];

/// Any number of replicas up to four divides it.
const LEN: usize = 12;

/// What a replica starts with.
fn numbers(replica: usize) -> Vec<i32> {
    (0..LEN).map(|at| ((at * 7 + replica * 5) % 11) as i32 - 4).collect()
}

/// A program that reads `numbers`, and what each of its results must be on each replica.
struct Table {
    program: ProgramBuilder,
    x: Region,
    wanted: Vec<Vec<Vec<i32>>>,
}

impl Table {
    /// Adds the thunk that `make` gives for the numbers and a new result.
    fn add<T: Into<Thunk>>(
        &mut self,
        make: impl FnOnce(Region, Region) -> T,
        wanted: impl Fn(usize) -> Vec<i32>,
    ) -> Region {
        let y = self.program.result(self.wanted[0].len().to_string(), I32, &[wanted(0).len()]);
        self.wanted.iter_mut().enumerate().for_each(|(replica, own)| own.push(wanted(replica)));
        self.program.push(kinds::Memset32::new(y, 99));
        self.program.push(make(self.x, y));
        y
    }
}

/// Checks what `fill` writes for each number of replicas that the platform has devices for.
fn check(cx: &Context, fill: impl Fn(&mut Table, usize) -> Result<()>) -> Outcome {
    for count in 1..=super::most_replicas(cx)? {
        let mut program = ProgramBuilder::new();
        let x = program.parameter("x", I32, &[LEN]);
        let mut table = Table { program, x, wanted: vec![Vec::new(); count] };
        fill(&mut table, count)?;
        let (program, all) = (table.program.build()?, assignment(cx, count)?);
        let inputs = (0..count).map(|replica| Ok(vec![Tensor::new(&[LEN], &numbers(replica))?]));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        for schedule in SCHEDULES {
            let options = InitOptions::new().with_schedule(schedule);
            let replicas = Replicas::from_fn(&all, |it| program.initialize_with(it, &options));
            let results = or_skip(or_skip(replicas)?.run(&inputs))?;
            for (replica, (got, wanted)) in results.iter().zip(&table.wanted).enumerate() {
                let got: Vec<Vec<i32>> = got.iter().map(Tensor::to_vec).collect::<Result<_>>()?;
                ensure!(
                    got == *wanted,
                    "replica {replica} of {count} has {got:?}, not {wanted:?}, with {schedule:?}"
                );
            }
        }
    }
    Ok(())
}

/// All replicas as one, and then the even and the odd ones, backwards.
fn divisions(count: usize) -> [Vec<Vec<usize>>; 2] {
    let group = |first| Vec::from_iter((first..count).step_by(2).rev());
    [Vec::new(), (0..count.min(2)).map(group).collect()]
}

/// The members of a replica's group, and its place there.
fn group_of(groups: &[Vec<usize>], count: usize, replica: usize) -> (Vec<usize>, usize) {
    let listed = groups.iter().find(|group| group.contains(&replica)).cloned();
    let members = listed.unwrap_or_else(|| (0..count).collect());
    let place = members.iter().take_while(|&&member| member != replica).count();
    (members, place)
}

fn reduced(reduction: Reduction, members: &[usize]) -> Vec<i32> {
    let element = |at: usize| {
        let all = members.iter().map(|&member| numbers(member)[at]);
        match reduction {
            Sum => all.sum(),
            Product => all.product(),
            Min => all.fold(i32::MAX, i32::min),
            _ => all.fold(i32::MIN, i32::max),
        }
    };
    (0..LEN).map(element).collect()
}

fn all_reduce_gives_each_member_the_sum_product_minimum_or_maximum(cx: &Context) -> Outcome {
    check(cx, |table, count| {
        for groups in divisions(count) {
            for reduction in [Sum, Product, Min, Max] {
                table.add(
                    |x, y| AllReduce::new(reduction, I32, x, y).with_groups(groups.clone()),
                    |replica| reduced(reduction, &group_of(&groups, count, replica).0),
                );
            }
        }
        let y = table.add(Copy::new, |_| reduced(Sum, &Vec::from_iter(0..count)));
        table.program.push(AllReduce::new(Sum, I32, y, y));
        table.program.push(AllReduce::new(Sum, I32, table.x.bytes(..0)?, y.bytes(..0)?));
        Ok(())
    })
}

/// What a replica gets along `pairs`.
fn delivered(pairs: &[(usize, usize)], replica: usize) -> Vec<i32> {
    pairs.iter().find(|pair| pair.1 == replica).map_or(vec![0; LEN], |pair| numbers(pair.0))
}

fn collective_permute_follows_its_pairs_and_zeroes_the_rest(cx: &Context) -> Outcome {
    check(cx, |table, count| {
        let ring = Vec::from_iter((0..count).map(|from| (from, (from + 1) % count)));
        for pairs in [&ring[..], &ring[1..], &[(0, 0)], &[]] {
            table.add(|x, y| CollectivePermute::new(pairs, I32, x, y), |to| delivered(pairs, to));
        }
        Ok(())
    })
}

fn all_gather_reduce_scatter_all_to_all_and_broadcast_keep_the_groups_order(
    cx: &Context,
) -> Outcome {
    check(cx, |table, count| {
        // Every replica's result is equally long, so the groups are too.
        let is_even = |groups: &Vec<Vec<_>>| groups.iter().all(|it| it.len() == groups[0].len());
        for groups in divisions(count).into_iter().filter(is_even) {
            let members = |replica| group_of(&groups, count, replica).0;
            let size = members(0).len();
            let part = |whole: Vec<i32>, replica| {
                whole[group_of(&groups, count, replica).1 * LEN / size..][..LEN / size].to_vec()
            };
            table.add(
                |x, y| AllGather::new(I32, x, y).with_groups(groups.clone()),
                |replica| members(replica).into_iter().flat_map(numbers).collect(),
            );
            table.add(
                |x, y| ReduceScatter::new(Max, I32, x, y).with_groups(groups.clone()),
                |replica| part(reduced(Max, &members(replica)), replica),
            );
            table.add(
                |x, y| AllToAll::new(I32, x, y).with_groups(groups.clone()),
                |to| members(to).into_iter().flat_map(|from| part(numbers(from), to)).collect(),
            );
            table.add(
                |x, y| Broadcast::new(size - 1, I32, x, y).with_groups(groups.clone()),
                |replica| numbers(members(replica)[size - 1]),
            );
        }
        let y = table.add(Copy::new, |_| numbers(0));
        table.program.push(Broadcast::new(0, I32, y, y));
        Ok(())
    })
}

fn send_and_receive_pass_along_a_chain(cx: &Context) -> Outcome {
    check(cx, |table, count| {
        let up = Vec::from_iter((1..count).map(|to| (to - 1, to)));
        for pairs in [up.clone(), up.iter().map(|&(from, to)| (to, from)).collect()] {
            table.program.push(kinds::Send::new(&pairs, I32, table.x));
            table.add(|_, y| Receive::new(&pairs, I32, y), |to| delivered(&pairs, to));
        }
        Ok(())
    })
}

fn collectives_run_in_loops_and_branches(cx: &Context) -> Outcome {
    check(cx, |table, count| {
        // The replicas agree on when to stop: once the greatest of their counters is 6.
        let turned = table.add(Copy::new, |replica| numbers((replica + 7 - count) % count));
        // Only the odd replicas take the branch that has their group's collective.
        let odd = Vec::from_iter((1..count).step_by(2));
        let summed = table.add(Copy::new, |it| reduced(Sum, if it % 2 == 1 { &odd } else { &[] }));
        let program = &mut table.program;
        let [counter, greatest, parity] = [(); 3].map(|()| program.temporary(U32, &[]));
        let (goes_on, spare) = (program.temporary(U8, &[]), program.temporary(I32, &[LEN]));
        let constants = program.literal(&[1u32, 2, 6])?;
        let (one, two, six) = (word(constants, 0)?, word(constants, 1)?, word(constants, 2)?);
        let ring = Vec::from_iter((0..count).map(|to| ((to + 1) % count, to)));

        program.push(ReplicaId::new(counter));
        program.push(Arithmetic::new(ArithmeticOp::Remainder, U32, counter, two, parity));
        let condition = vec![
            AllReduce::new(Max, U32, counter, greatest).into(),
            Arithmetic::new(ArithmeticOp::Less, U32, greatest, six, goes_on).into(),
        ];
        let body = vec![
            CollectivePermute::new(&ring, I32, turned, spare).into(),
            Copy::new(spare, turned).into(),
            Arithmetic::new(ArithmeticOp::Add, U32, counter, one, counter).into(),
        ];
        program.push(kinds::While::new(goes_on, condition, body));
        let [_, groups] = divisions(count);
        let sum = AllReduce::new(Sum, I32, summed, summed).with_groups(groups);
        let otherwise = vec![kinds::Memzero::new(summed).into()];
        program.push(kinds::Conditional::if_else(parity, vec![sum.into()], otherwise));
        Ok(())
    })
}

fn what_does_not_fit_the_replicas_is_named(cx: &Context) -> Outcome {
    let build = |make: &dyn Fn(Region, Region) -> Thunk| -> Result<Program> {
        let mut program = ProgramBuilder::new();
        let (x, y) = (program.literal(&[1, 2])?, program.result("y", I32, &[6]));
        program.push(make(x, y));
        program.build()
    };
    let gather = |groups: &[&[usize]]| {
        let groups = Vec::from_iter(groups.iter().map(|group| group.to_vec()));
        build(&|x, y| AllGather::new(I32, x, y).with_groups(groups.clone()).into())
    };
    invalid(gather(&[&[0, 1]]), &["thunks[0] (all_gather)", "2 times as long"])?;
    invalid(gather(&[&[0, 1, 1]]), &["thunks[0] (all_gather)", "twice"])?;
    invalid(build(&|x, y| AllReduce::new(Sum, I32, x, y).into()), &["equally long"])?;
    invalid(build(&|x, _| kinds::Send::new(&[(0, 1), (1, 0)], I32, x).into()), &["ring"])?;

    let run = |program: Program| Replicas::new(&program, &assignment(cx, 1)?)?.run(&[Vec::new()]);
    invalid(run(gather(&[])?), &["thunks[0] (all_gather)", "more replicas"])?;
    invalid(run(gather(&[&[0, 1, 2]])?), &["[[0, 1, 2]]", "1 replicas"])?;
    invalid(run(build(&|_, y| Receive::new(&[(1, 0)], I32, y).into())?), &["more replicas"])
}
