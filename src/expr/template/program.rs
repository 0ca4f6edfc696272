//! Compiles a template, checks its names, and puts the meter on its operands.
//!
//! The engine's fuel pays for a list by its slots, and a slot can hold a list: forty short steps
//! make a value that would take terabytes to print and years to compare. So every step that may
//! walk a value first pays for all that is in it.

use minijinja::ErrorKind;
use minijinja::machinery::{CodeGenerator, Instruction, Instructions, Token, parse, tokenize};

use super::engine::{ENGINE, WEIGH, WEIGH_LOOKUP};
use super::explain;
use crate::expr::prepare::VARIABLES;

const MAX_SOURCE: usize = 16 << 10;
/// The compiler recurses along chains of operators and of `elif`, and into brackets.
const MAX_TAG_TOKENS: usize = 400;
const MAX_BLOCK_TAGS: usize = 128;
const MAX_BRACKETS: usize = 16;
const NAME: &str = "template";

pub fn compile(source: &str) -> Result<Instructions<'_>, String> {
    check_size(source)?;
    let mut generator = CodeGenerator::new(NAME, source);
    generator.compile_stmt(&parse(source, NAME, Default::default()).map_err(explain)?);
    let (plain, _) = generator.finish();
    steps(&plain).try_for_each(|step| check_step(step, &plain))?;
    Ok(plain)
}

pub fn steps<'a, 's>(program: &'a Instructions<'s>) -> impl Iterator<Item = &'a Instruction<'s>> {
    (0..).map_while(|at| program.get(at))
}

fn check_size(source: &str) -> Result<(), String> {
    let too_much = |limit, what| Err(format!("a template has at most {limit} {what}; simplify it"));
    if source.len() > MAX_SOURCE {
        return too_much(MAX_SOURCE, "bytes");
    }
    let (mut in_tag, mut blocks, mut brackets) = (0, 0, 0_usize);
    for (token, _) in tokenize(source, false, Default::default()).map_while(Result::ok) {
        in_tag += 1;
        match token {
            Token::BlockStart => (in_tag, blocks) = (0, blocks + 1),
            Token::VariableStart => in_tag = 0,
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => brackets += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                brackets = brackets.saturating_sub(1);
            }
            _ => {}
        }
        for (count, limit, what) in [
            (in_tag, MAX_TAG_TOKENS, "words and marks in one tag"),
            (blocks, MAX_BLOCK_TAGS, "`{% %}` tags"),
            (brackets, MAX_BRACKETS, "nested brackets"),
        ] {
            if count > limit {
                return too_much(limit, what);
            }
        }
    }
    Ok(())
}

fn check_step(step: &Instruction<'_>, program: &Instructions<'_>) -> Result<(), String> {
    let is_local = |name| {
        name == "loop"
            || steps(program).any(|step| matches!(step, Instruction::StoreLocal(it) if *it == name))
    };
    // The engine looks names up only when it runs, and this is the one way to ask it.
    let lacks = |error: Option<minijinja::Error>| {
        error.is_some_and(|it| {
            matches!(it.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest)
        })
    };
    match *step {
        Instruction::Lookup(name) if !VARIABLES.contains(&name) && !is_local(name) => {
            Err(format!("unknown variable `{name}`; use {}", VARIABLES.join(", ")))
        }
        Instruction::CallFunction(name, _) if !matches!(name, "range" | "dict" | "loop") => {
            Err(format!("unknown function `{name}`; use range or dict"))
        }
        Instruction::ApplyFilter(name, ..)
            if lacks(ENGINE.empty_state().apply_filter(name, &[]).err()) =>
        {
            Err(format!("unknown filter `{name}`"))
        }
        Instruction::PerformTest(name, ..)
            if lacks(ENGINE.empty_state().perform_test(name, &[]).err()) =>
        {
            Err(format!("unknown test `{name}`"))
        }
        Instruction::UnpackLists(_) | Instruction::MergeKwargs(_) => {
            Err("arguments cannot be spread with `*` or `**`; write them out".into())
        }
        _ => Ok(()),
    }
}

/// The steps that pay for the operands of `step`, and leave them on the stack as they were.
fn toll(step: &Instruction<'_>) -> Vec<Instruction<'static>> {
    use Instruction::*;
    let (filter, operands) = match *step {
        GetItem => (WEIGH_LOOKUP, 2),
        Slice => (WEIGH, 4),
        Emit | PushLoop(_) | FastRecurse | UnpackList(_) => (WEIGH, 1),
        Add | Mul | Eq | Ne | Gt | Gte | Lt | Lte | In | StringConcat | CompareAndPreserve(_) => {
            (WEIGH, 2)
        }
        BuildList(Some(items)) | BuildTuple(Some(items)) => (WEIGH, items),
        BuildMap(pairs) => (WEIGH, 2 * pairs),
        ApplyFilter(_, Some(arguments), _)
        | PerformTest(_, Some(arguments), _)
        | CallFunction(_, Some(arguments))
        | CallMethod(_, Some(arguments))
        | CallObject(Some(arguments)) => (WEIGH, arguments.into()),
        _ => return Vec::new(),
    };
    let uncached = !0;
    vec![BuildList(Some(operands)), ApplyFilter(filter, Some(1), uncached), UnpackList(operands)]
}

pub fn metered<'s>(plain: &Instructions<'s>) -> Instructions<'s> {
    use Instruction::*;
    let mut metered = Instructions::new(plain.name(), plain.source());
    // Where each step now starts, and then the end.
    let mut starts = vec![0];
    for (step, at) in steps(plain).zip(0..) {
        let line = plain.get_line(at).unwrap_or(1) as u16;
        for paying in toll(step) {
            metered.add_with_line(paying, line);
        }
        starts.push(metered.add_with_line(step.clone(), line) + 1);
    }
    for next in &starts[1..] {
        if let Some(
            Jump(to) | JumpIfFalse(to) | JumpIfFalseOrPop(to) | JumpIfTrueOrPop(to) | Iterate(to),
        ) = metered.get_mut(next - 1)
        {
            *to = starts[*to as usize];
        }
    }
    metered
}
