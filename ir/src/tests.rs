use crate::*;

/// `fn add_up(total: &mut u32, n: u32) { while *total < n { *total += 2 } }`
fn add_up() -> Function {
    let (id, total) = (ExpressionId, || Place::whole(Root::Reference(0)));
    let operations = [
        (Scalar::U32, Operation::Parameter(1)),
        (Scalar::U32, Operation::Constant(2)),
        (Scalar::U32, Operation::Load(total())),
        (Scalar::Bool, Operation::Binary(BinaryOp::Ge, id(2), id(0))),
        (Scalar::U32, Operation::Binary(BinaryOp::Add, id(2), id(1))),
    ];
    let body = vec![
        Statement::Let(id(2)),
        Statement::Let(id(3)),
        Statement::If(id(3), vec![Statement::Break], Vec::new()),
        Statement::Let(id(4)),
        Statement::Store(total(), id(4)),
    ];
    let parameter = |name, is_reference| Parameter { name, ty: Scalar::U32.into(), is_reference };
    Function {
        name: "add_up",
        parameters: vec![parameter("total", true), parameter("n", false)],
        result: Type::unit(),
        threads: None,
        variables: Vec::new(),
        expressions: operations
            .map(|(ty, operation)| Expression { ty: ty.into(), operation, name: None })
            .into(),
        body: vec![Statement::Loop(body)],
    }
}

#[test]
fn a_module_prints_as_a_listing() {
    let listing = "\
@0 = fn add_up(total: &mut u32, n: u32) -> ()
    %0: u32 = Parameter(1)
    %1: u32 = 2
    Loop
        %2: u32 = Load(Place { root: Reference(0), path: [], line: 0 })
        %3: bool = Binary(Ge, %2, %0)
        If(%3)
            Break
        %4: u32 = Binary(Add, %2, %1)
        Store(Place { root: Reference(0), path: [], line: 0 }, %4)
";
    assert_eq!(Module { functions: vec![add_up()] }.to_string(), listing);
}

#[test]
fn the_validator_refuses_each_kind_of_mistake() {
    let validate = |change: fn(&mut Function)| {
        let mut function = add_up();
        change(&mut function);
        Module { functions: vec![function] }.validate().map_err(|invalid| invalid.to_string())
    };
    assert_eq!(validate(|_| {}), Ok(()));
    let mistakes: [fn(&mut Function); 8] = [
        |function| function.expressions[1].ty = Scalar::I32.into(),
        |function| function.expressions[1].operation = Operation::Constant(1 << 32),
        |function| function.expressions[2].operation = Operation::Thread,
        |function| function.expressions[2].operation = Operation::Call(FunctionId(0), Vec::new()),
        |function| function.parameters[0].is_reference = false,
        |function| function.body.push(Statement::Break),
        |function| function.body.push(Statement::Phase(Vec::new())),
        // It was evaluated inside the loop.
        |function| function.body.push(Statement::Check(ExpressionId(3), FaultKind::Index, 1)),
    ];
    for (number, mistake) in mistakes.into_iter().enumerate() {
        assert!(
            validate(mistake).is_err_and(|message| message.contains("`add_up`")),
            "mistake {number}"
        );
    }
}
