//! Checks the rules that printers and the interpreter rely on.

use crate::{
    Argument, BinaryOp, Block, Element, Expression, ExpressionId, Function, Math, Module,
    Operation, Place, Scalar, Space, Statement, Step, Type, UnaryOp,
};
use std::fmt;

/// The statement that breaks a rule of the IR.
#[derive(Clone, Debug)]
pub struct Invalid(String);

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl std::error::Error for Invalid {}

impl Module {
    /// Checks every type, that each expression is evaluated before it is used, and where jumps and phases stand.
    pub fn validate(&self) -> Result<(), Invalid> {
        self.functions.iter().enumerate().try_for_each(|(position, function)| {
            let mut validator = Validator {
                earlier: &self.functions[..position],
                function,
                is_available: Vec::new(),
                is_in_loop: false,
                is_in_phase: false,
            };
            let is_given =
                |own: &Expression| own.operation.is_given() && validator.expression(own).is_some();
            validator.is_available = function.expressions.iter().map(is_given).collect();
            validator.block(&function.body)
        })
    }
}

#[derive(Clone)]
struct Validator<'a> {
    earlier: &'a [Function],
    function: &'a Function,
    is_available: Vec<bool>,
    is_in_loop: bool,
    is_in_phase: bool,
}

/// The checks give `None` where a rule is broken.
fn holds(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl<'a> Validator<'a> {
    fn block(mut self, block: &Block) -> Result<(), Invalid> {
        for statement in block {
            if self.statement(statement).is_none() {
                let shown: String = match statement {
                    Statement::Let(id) => {
                        format!("{id:?} = {:?}", self.function.expressions.get(id.0))
                    }
                    other => format!("{other:?}").chars().take(200).collect(),
                };
                return Err(Invalid(format!(
                    "`{}` has an invalid statement: {shown}",
                    self.function.name
                )));
            }
            match statement {
                Statement::Let(id) => self.is_available[id.0] = true,
                Statement::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().try_for_each(|own| self.clone().block(own))?
                }
                Statement::Loop(body) => Self { is_in_loop: true, ..self.clone() }.block(body)?,
                Statement::Phase(body) => {
                    Self { is_in_loop: false, is_in_phase: true, ..self.clone() }.block(body)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_uniform(&self) -> bool {
        self.function.threads.is_some() && !self.is_in_phase
    }

    fn type_of(&self, id: ExpressionId) -> Option<&'a Type> {
        self.is_available.get(id.0)?.then(|| &self.function[id].ty)
    }

    fn scalar(&self, id: ExpressionId) -> Option<Scalar> {
        self.type_of(id)?.scalar()
    }

    fn all_are(&self, ids: &[ExpressionId], ty: &Type) -> Option<()> {
        holds(ids.iter().all(|id| self.type_of(*id) == Some(ty)))
    }

    fn place(&self, place: &Place) -> Option<&'a Type> {
        self.all_are(&place.indices().collect::<Vec<_>>(), &Scalar::Usize.into())?;
        self.function.type_of(place)
    }

    fn element(&self, element: &Element) -> Option<&'a Type> {
        let Type::Tensor(ty, rank) = self.type_of(element.tensor)? else { return None };
        self.all_are(&element.index, &Scalar::Usize.into())?;
        (element.index.len() == *rank).then_some(ty)
    }

    fn statement(&self, statement: &Statement) -> Option<()> {
        match statement {
            Statement::Let(id) => {
                let expression = self.function.expressions.get(id.0)?;
                holds(!self.is_available[id.0]).and(self.expression(expression))
            }
            Statement::Store(place, value) => {
                self.all_are(&[*value], self.place(place)?)?;
                let is_fixed = place.path.iter().all(|step| matches!(step, Step::Part(_)));
                holds(match self.function.space_of(place) {
                    Space::Local => true,
                    Space::PerThread => self.is_in_phase || is_fixed,
                    Space::Shared => self.is_in_phase,
                })
            }
            Statement::Write(element, value) => {
                holds(!self.is_uniform()).and(self.all_are(&[*value], self.element(element)?))
            }
            Statement::Check(condition, ..) | Statement::If(condition, ..) => {
                holds(self.scalar(*condition)? == Scalar::Bool)
            }
            Statement::Loop(_) => Some(()),
            Statement::Break | Statement::Continue => holds(self.is_in_loop),
            Statement::Return(value) => {
                holds(!self.is_in_phase).and(self.all_are(&[*value], &self.function.result))
            }
            Statement::Phase(_) => holds(self.is_uniform()),
            Statement::Clear(id) => holds(
                self.is_uniform() && self.function.variables.get(id.0)?.space == Space::Shared,
            ),
        }
    }

    fn expression(&self, Expression { ty, operation, .. }: &Expression) -> Option<()> {
        let is = |scalar: Scalar| ty.scalar() == Some(scalar);
        holds(match operation {
            Operation::Constant(bits) => match ty.scalar()? {
                Scalar::Bool => *bits <= 1,
                scalar => bits.checked_shr(scalar.bits()).unwrap_or(0) == 0,
            },
            Operation::Zero => !matches!(ty, Type::Tensor(..) | Type::Texture(..)),
            Operation::Parameter(position) => {
                let parameter = self.function.parameters.get(*position)?;
                !parameter.is_reference && parameter.ty == *ty
            }
            Operation::Compose(parts) => {
                let expected = (0..ty.part_count()).map(|position| Some(ty.part(position)?.0));
                !parts.is_empty() && parts.iter().map(|part| self.type_of(*part)).eq(expected)
            }
            Operation::Repeat(item) => {
                matches!(ty, Type::Array(own, _) if Some(&**own) == self.type_of(*item))
            }
            Operation::Part(whole, position) => self.type_of(*whole)?.part(*position)?.0 == ty,
            Operation::Item(array, index) => {
                matches!(self.type_of(*array)?, Type::Array(item, _) if **item == *ty)
                    && self.scalar(*index)? == Scalar::Usize
            }
            Operation::Load(place) => {
                self.place(place)? == ty
                    && (self.is_in_phase || self.function.space_of(place) != Space::PerThread)
            }
            Operation::Unary(op, x) => {
                let x = self.scalar(*x)?;
                let also = if *op == UnaryOp::Neg { x.is_float() } else { x == Scalar::Bool };
                is(x) && (x.is_integer() || also)
            }
            Operation::Binary(op, x, y) => is(binary(*op, self.scalar(*x)?, self.scalar(*y)?)?),
            Operation::Math(math, arguments) => {
                let x = self.scalar(*arguments.first()?)?;
                self.all_are(arguments, &x.into())?;
                let takes_bits = math.counts_bits() || *math == Math::ReverseBits;
                arguments.len() == math.arity()
                    && if takes_bits { x.is_integer() } else { x.is_float() }
                    && is(if math.counts_bits() { Scalar::U32 } else { x })
            }
            Operation::Select(condition, then, otherwise) => {
                self.all_are(&[*then, *otherwise], ty)?;
                self.scalar(*condition)? == Scalar::Bool
            }
            Operation::Convert(x) => {
                let both = [self.scalar(*x)?, ty.scalar()?];
                !is(Scalar::Bool)
                    && (both.contains(&Scalar::F32) || !both.iter().any(|own| own.is_half()))
            }
            Operation::Bitcast(x) => {
                !is(Scalar::Bool) && self.scalar(*x)?.size() == ty.scalar()?.size()
            }
            Operation::Call(id, arguments) => {
                let callee = self.earlier.get(id.0)?;
                self.call(callee, arguments)?;
                callee.result == *ty
            }
            Operation::Len(whole, axis) => {
                is(Scalar::Usize)
                    && matches!(self.type_of(*whole)?, Type::Tensor(_, rank) | Type::Texture(rank, _) if axis < rank)
            }
            Operation::Read(element) => self.element(element)? == ty,
            Operation::Atomic(_, element, value) => {
                self.all_are(&[*value], ty)?;
                !self.is_uniform() && self.element(element)? == ty && ty.scalar()?.size() >= 4
            }
            Operation::SharedAtomic(_, place, value) => {
                self.all_are(&[*value], self.place(place)?)?;
                self.all_are(&[*value], ty)?;
                self.is_in_phase
                    && self.function.space_of(place) == Space::Shared
                    && (is(Scalar::U32) || is(Scalar::I32))
            }
            Operation::Shuffle(variable, thread) => {
                let variable = self.function.variables.get(variable.0)?;
                self.is_in_phase
                    && (variable.space, &variable.ty) == (Space::PerThread, ty)
                    && self.scalar(*thread)? == Scalar::Usize
            }
            Operation::Sample(texture, point) => {
                self.all_are(point, &Scalar::F32.into())?;
                let Type::Texture(rank, channels) = *self.type_of(*texture)? else { return None };
                rank == point.len() && *ty == Type::sample(channels)
            }
            Operation::Thread => self.is_in_phase && is(Scalar::Usize),
            Operation::Faulted => is(Scalar::Bool),
        })
    }

    fn call(&self, callee: &Function, arguments: &[Argument]) -> Option<()> {
        holds(
            callee.threads.is_none()
                || (self.is_uniform() && callee.threads == self.function.threads),
        )?;
        holds(arguments.len() == callee.parameters.len())?;
        arguments.iter().zip(&callee.parameters).try_for_each(
            |(argument, parameter)| match argument {
                Argument::Value(value) => {
                    holds(!parameter.is_reference).and(self.all_are(&[*value], &parameter.ty))
                }
                Argument::Reference(place) => holds(
                    parameter.is_reference
                        && *self.place(place)? == parameter.ty
                        && self.function.space_of(place) != Space::Shared,
                ),
            },
        )
    }
}

/// The result's type.
fn binary(op: BinaryOp, x: Scalar, y: Scalar) -> Option<Scalar> {
    holds(match op {
        BinaryOp::Shl | BinaryOp::Shr => x.is_integer() && y == Scalar::U32,
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
            x == y && (x.is_integer() || x == Scalar::Bool)
        }
        _ if op.is_comparison() => x == y && !x.is_half(),
        _ => x == y && (x.is_integer() || x.is_float()),
    })?;
    Some(if op.is_comparison() { Scalar::Bool } else { x })
}
