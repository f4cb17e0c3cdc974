//! The IR as text, for people to read.

use crate::{
    Block, ExpressionId, Function, FunctionId, Module, Operation, Statement, VariableId, evaluate,
};
use std::fmt::{self, Debug, Display, Formatter};

macro_rules! short_names {
    ($($id:ty: $prefix:literal),*) => {$(
        impl Debug for $id {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }
    )*};
}
short_names!(ExpressionId: "%", VariableId: "$", FunctionId: "@");

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (position, function) in self.functions.iter().enumerate() {
            let parameters = function.parameters.iter().map(|parameter| {
                let reference = if parameter.is_reference { "&mut " } else { "" };
                format!("{}: {reference}{}", parameter.name, parameter.ty)
            });
            let (id, parameters) =
                (FunctionId(position), parameters.collect::<Vec<_>>().join(", "));
            let block =
                function.threads.map_or(String::new(), |count| format!(" on {count} threads"));
            writeln!(
                f,
                "{id:?} = fn {}({parameters}) -> {}{block}",
                function.name, function.result
            )?;
            for (position, variable) in function.variables.iter().enumerate() {
                let (id, space) = (VariableId(position), variable.space);
                writeln!(f, "    {id:?} {}: {} = {space:?}", variable.name, variable.ty)?;
            }
            for id in (0..function.expressions.len()).map(ExpressionId) {
                if function[id].operation.is_given() {
                    writeln!(f, "    {}", definition(function, id))?;
                }
            }
            block_lines(f, function, &function.body, "    ")?;
        }
        Ok(())
    }
}

fn definition(function: &Function, id: ExpressionId) -> String {
    let expression = &function[id];
    let value = match (&expression.operation, expression.ty.scalar()) {
        (Operation::Constant(bits), Some(scalar)) => evaluate::show(scalar, *bits),
        (operation, _) => format!("{operation:?}"),
    };
    let name = expression.name.map_or(String::new(), |name| format!(" {name}"));
    format!("{id:?}{name}: {} = {value}", expression.ty)
}

fn block_lines(
    f: &mut Formatter<'_>,
    function: &Function,
    block: &Block,
    indent: &str,
) -> fmt::Result {
    let nested = |f: &mut Formatter<'_>, title: &str, block: &Block| {
        writeln!(f, "{indent}{title}")?;
        block_lines(f, function, block, &format!("{indent}    "))
    };
    block.iter().try_for_each(|statement| match statement {
        Statement::Let(id) => writeln!(f, "{indent}{}", definition(function, *id)),
        Statement::If(condition, then, otherwise) => {
            nested(f, &format!("If({condition:?})"), then)?;
            if otherwise.is_empty() { Ok(()) } else { nested(f, "Else", otherwise) }
        }
        Statement::Loop(body) => nested(f, "Loop", body),
        Statement::Phase(body) => nested(f, "Phase", body),
        other => writeln!(f, "{indent}{other:?}"),
    })
}
