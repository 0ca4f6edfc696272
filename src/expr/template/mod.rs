//! MiniJinja templates over a message. Tenants write them too, so the text, the work, the memory
//! and the output are all bounded.

mod engine;
mod program;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use minijinja::machinery::{self, Instruction, Instructions};
use minijinja::{AutoEscape, Error, ErrorKind};

use self::engine::ENGINE;
use super::Subject;
use super::expression::printable;

const MAX_OUTPUT: usize = 1 << 20;

self_cell::self_cell! {
    struct Program {
        owner: String,
        #[covariant]
        dependent: Instructions,
    }
}

pub struct Template {
    program: Program,
    /// A template that never looks at the body works on any body.
    reads_body: bool,
}

/// Leaves out the text, which may hold a secret.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template").finish_non_exhaustive()
    }
}

impl Template {
    pub fn compile(source: &str) -> Result<Self, String> {
        let program = catch_unwind(|| Program::try_new(source.into(), |it| program::compile(it)))
            .map_err(|_| "not a valid template")??;
        let reads_body = program::steps(program.borrow_dependent())
            .any(|step| matches!(step, Instruction::Lookup("body")));
        Ok(Self { program, reads_body })
    }

    pub fn render(&self, subject: &Subject<'_>) -> Result<String, String> {
        let scope = scope::of(subject, self.reads_body)?;
        let mut text = String::new();
        let run = || {
            let (steps, blocks) = (self.program.borrow_dependent(), BTreeMap::new());
            let mut output = machinery::make_string_output(&mut text);
            machinery::eval(&ENGINE, steps, scope, &blocks, &mut output, AutoEscape::None).map(drop)
        };
        // A fault in the engine must cost one delivery, not the process.
        let result = catch_unwind(AssertUnwindSafe(run));
        result.map_err(|_| "the engine could not render it")?.map_err(explain)?;
        if text.len() > MAX_OUTPUT {
            return Err(format!("it gave over {MAX_OUTPUT} bytes"));
        }
        Ok(text)
    }
}

fn explain(error: Error) -> String {
    let what = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it takes too much work".into(),
        (kind, Some(detail)) => printable(&format!("{kind}: {detail}")),
        (kind, None) => kind.to_string(),
    };
    format!("{what}, at line {} of the template", error.line().unwrap_or(1))
}
