//! Recursive descent, with Apache's checks on operand types.
//!
//! ```text
//! or         = and {OR and}
//! and        = equality {AND equality}
//! equality   = comparison {("=" | "<>") comparison | IS [NOT] NULL}
//! comparison = unary {("<" | "<=" | ">" | ">=") unary
//!                    | [NOT] BETWEEN unary AND unary
//!                    | [NOT] IN "(" string {"," string} ")"
//!                    | [NOT] (CONTAINS | STARTSWITH | ENDSWITH) string}
//! unary      = ("+" | "-" | NOT) unary | "(" or ")" | literal | name
//! ```
//!
//! `NOT` binds tighter than in SQL: `NOT a = 1` is `(NOT a) = 1`.

use std::cmp::Ordering;

use memchr::memmem::Finder;

use crate::MAX_NESTING_DEPTH;
use crate::error::{ParseError, Problem};
use crate::expression::{Expression, Pattern, Test};
use crate::lexer::{Lexer, Token};
use crate::value::Number;

type Parsed<T = Expression> = Result<T, ParseError>;

/// Stops at the first token that cannot continue the condition. Apache does not insist on the
/// end of the text, and a subscription that it accepts must be accepted here.
/// Also returns [`crate::Selector::steps`].
pub(crate) fn parse(text: &str) -> Parsed<(Expression, usize)> {
    let mut lexer = Lexer::new(text);
    let (token, offset) = lexer.next_token()?;
    let mut parser = Parser { lexer, token, offset, depth: 0, steps: 0 };
    Ok((condition(parser.or()?, offset)?, parser.steps))
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    /// The first token not yet consumed, which starts at `offset`.
    token: Token<'t>,
    offset: usize,
    depth: usize,
    steps: usize,
}

impl Parser<'_> {
    fn or(&mut self) -> Parsed {
        self.joined("OR", Self::and, Expression::Any)
    }

    fn and(&mut self) -> Parsed {
        self.joined("AND", Self::equality, Expression::All)
    }

    fn joined(
        &mut self,
        keyword: &'static str,
        term: fn(&mut Self) -> Parsed,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Parsed {
        let start = self.offset;
        let first = term(self)?;
        if self.token != Token::Reserved(keyword) {
            return Ok(first);
        }
        let mut terms = vec![condition(first, start)?];
        while self.accept(keyword)? {
            let start = self.offset;
            terms.push(condition(term(self)?, start)?);
        }
        Ok(join(terms))
    }

    fn equality(&mut self) -> Parsed {
        let mut left = self.comparison()?;
        while let Token::Reserved(operator @ ("=" | "<>" | "IS")) = self.token {
            let at = self.offset;
            self.advance()?;
            left = if operator == "IS" {
                let negated = self.accept("NOT")?;
                self.expect("NULL")?;
                tested(left, Test::IsNull, negated)
            } else {
                let right = self.comparison()?;
                check_equatable(&left, &right, at)?;
                tested(left, Test::Equals(right), operator == "<>")
            };
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Parsed {
        let mut left = self.unary()?;
        loop {
            let negated = self.accept("NOT")?;
            left = match self.token {
                Token::Reserved("BETWEEN") => self.between(left, negated)?,
                Token::Reserved("IN") => self.membership(left, negated)?,
                Token::Reserved("STARTSWITH") => self.search(left, Pattern::Prefix, negated)?,
                Token::Reserved("ENDSWITH") => self.search(left, Pattern::Suffix, negated)?,
                Token::Reserved("CONTAINS") => self.search(left, anywhere, negated)?,
                _ if negated => {
                    return Err(self.expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH"));
                }
                Token::Reserved("<") => self.ordered(left, Ordering::is_lt)?,
                Token::Reserved("<=") => self.ordered(left, Ordering::is_le)?,
                Token::Reserved(">") => self.ordered(left, Ordering::is_gt)?,
                Token::Reserved(">=") => self.ordered(left, Ordering::is_ge)?,
                _ => return Ok(left),
            };
        }
    }

    fn ordered(&mut self, left: Expression, wanted: fn(Ordering) -> bool) -> Parsed {
        let at = self.offset;
        self.advance()?;
        let right = self.unary()?;
        check_orderable(&[&left, &right], at)?;
        Ok(tested(left, Test::Ordered(wanted, right), false))
    }

    fn between(&mut self, left: Expression, negated: bool) -> Parsed {
        let at = self.offset;
        self.advance()?;
        let low = self.unary()?;
        self.expect("AND")?;
        let high = self.unary()?;
        check_orderable(&[&left, &low, &high], at)?;
        // Apache checks neither `NOT BETWEEN` nor negative bounds.
        if let (Expression::Number(low), Expression::Number(high), false) = (&low, &high, negated)
            && low.order(*high).is_gt()
        {
            return Err(Problem::ReversedBounds.at(at));
        }
        Ok(tested(left, Test::Between(low, high), negated))
    }

    fn membership(&mut self, left: Expression, negated: bool) -> Parsed {
        if !matches!(left, Expression::Property(_)) {
            return Err(Problem::InWithoutProperty.at(self.offset));
        }
        self.advance()?;
        self.expect("(")?;
        let steps = self.steps;
        let mut members = vec![self.string()?];
        while self.accept(",")? {
            members.push(self.string()?);
        }
        self.expect(")")?;
        self.steps = steps;
        members.sort_unstable();
        Ok(tested(left, Test::In(members), negated))
    }

    fn search(
        &mut self,
        left: Expression,
        pattern: fn(Box<[u8]>) -> Pattern,
        negated: bool,
    ) -> Parsed {
        self.advance()?;
        let text = self.string()?;
        if text.is_empty() {
            // False in both forms. Not the literal, to which stricter type checks apply.
            return Ok(Expression::Any(Vec::new()));
        }
        Ok(tested(left, Test::Search { pattern: pattern(text), negated }, false))
    }

    fn unary(&mut self) -> Parsed {
        let Token::Reserved(opener @ ("(" | "+" | "-" | "NOT")) = self.token else {
            return self.literal_or_name();
        };
        if self.depth == MAX_NESTING_DEPTH {
            return Err(Problem::TooDeep.at(self.offset));
        }
        self.advance()?;
        let start = self.offset;
        self.depth += 1;
        let inner = if opener == "(" { self.or()? } else { self.unary()? };
        self.depth -= 1;
        match opener {
            "(" => self.expect(")").map(|()| inner),
            "-" => Ok(Expression::Negate(Box::new(inner))),
            "NOT" => Ok(Expression::Not(Box::new(condition(inner, start)?))),
            _ => Ok(inner),
        }
    }

    fn literal_or_name(&mut self) -> Parsed {
        let expression = match self.token {
            Token::Quoted(_) => return self.string().map(Expression::Text),
            Token::Name(name) => Expression::Property(name.as_bytes().into()),
            Token::Integer(digits) => Expression::Number(integer(digits, self.offset)?),
            Token::Float(digits) => Expression::Number(float(digits, self.offset)?),
            Token::Reserved("TRUE") => Expression::Boolean(true),
            Token::Reserved("FALSE") => Expression::Boolean(false),
            Token::Reserved("NULL") => Expression::Null,
            Token::Reserved(_) | Token::End => return Err(self.expected("a property or a value")),
        };
        self.advance()?;
        Ok(expression)
    }

    fn string(&mut self) -> Parsed<Box<[u8]>> {
        let Token::Quoted(text) = self.token else { return Err(self.expected("a quoted string")) };
        self.advance()?;
        Ok(text.replace("''", "'").into_bytes().into())
    }

    fn advance(&mut self) -> Parsed<()> {
        (self.token, self.offset) = self.lexer.next_token()?;
        self.steps += 1;
        Ok(())
    }

    fn accept(&mut self, reserved: &'static str) -> Parsed<bool> {
        let found = self.token == Token::Reserved(reserved);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, reserved: &'static str) -> Parsed<()> {
        if self.accept(reserved)? { Ok(()) } else { Err(self.expected(reserved)) }
    }

    fn expected(&self, what: &'static str) -> ParseError {
        Problem::Expected(what).at(self.offset)
    }
}

/// Extends a run such as `a = b = c` in place, so that its length costs no stack.
fn tested(subject: Expression, test: Test, negated: bool) -> Expression {
    let (subject, mut tests) = match subject {
        Expression::Tested(subject, tests) => (subject, tests),
        other => (Box::new(other), Vec::with_capacity(1)),
    };
    tests.push(test);
    tests.extend(negated.then_some(Test::Not));
    Expression::Tested(subject, tests)
}

fn anywhere(text: Box<[u8]>) -> Pattern {
    Pattern::Anywhere(Box::new(Finder::new(&text).into_owned()))
}

/// The size decides the type. An `L` suffix has no say.
fn integer(digits: &str, at: usize) -> Parsed<Number> {
    let long: i64 = digits.parse().map_err(|_| Problem::OutOfRange.at(at))?;
    Ok(i32::try_from(long).map_or(Number::Long(long), Number::Int))
}

/// Apache's check for underflow also refuses `0.0`.
fn float(digits: &str, at: usize) -> Parsed<Number> {
    match digits.parse::<f64>() {
        Ok(0.0) => Err(Problem::FloatZero.at(at)),
        Ok(number) if number.is_finite() => Ok(Number::Double(number)),
        _ => Err(Problem::OutOfRange.at(at)),
    }
}

fn condition(expression: Expression, at: usize) -> Parsed {
    match expression {
        Expression::Number(_) | Expression::Text(_) | Expression::Negate(_) => {
            Err(Problem::Expected("a condition").at(at))
        }
        _ => Ok(expression),
    }
}

fn check_equatable(left: &Expression, right: &Expression, at: usize) -> Parsed<()> {
    match (left, right) {
        (Expression::Null, _) | (_, Expression::Null) => Err(Problem::EqualsNull.at(at)),
        (Expression::Boolean(_), Expression::Number(_) | Expression::Text(_)) => {
            Err(Problem::MismatchedLiterals.at(at))
        }
        _ => Ok(()),
    }
}

fn check_orderable(operands: &[&Expression], at: usize) -> Parsed<()> {
    let orderable = operands.iter().all(|operand| {
        matches!(operand, Expression::Number(_) | Expression::Property(_) | Expression::Negate(_))
    });
    if orderable { Ok(()) } else { Err(Problem::Unordered.at(at)) }
}
