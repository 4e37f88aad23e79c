//! Column lists, written as in PostgreSQL's `create table`.
//!
//! This works on tokens, not on a parsed statement, so that any word can name a column and nothing can nest.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::{Part, shortened};
use crate::{Column, Error, Type};

/// The most columns that a relation may have.
pub(crate) const MAX_COLUMNS: usize = 1600;

pub(super) const TOO_MANY_COLUMNS: &str = "a relation may have at most 1600 columns";

/// Every spelling of a type. Of two that begin alike, the longer comes first.
const TYPES: &[(&str, Type)] = &[
    ("boolean", Type::Boolean),
    ("smallint", Type::Smallint),
    ("int", Type::Int),
    ("bigint", Type::Bigint),
    ("real", Type::Real),
    ("double precision", Type::Double),
    ("decimal", Type::Numeric),
    ("text", Type::Text),
    ("bytea", Type::Bytea),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::Timestamptz),
    ("interval", Type::Interval),
    ("jsonb", Type::Jsonb),
    ("bool", Type::Boolean),
    ("int2", Type::Smallint),
    ("integer", Type::Int),
    ("int4", Type::Int),
    ("int8", Type::Bigint),
    ("float4", Type::Real),
    ("double", Type::Double),
    ("float", Type::Double),
    ("float8", Type::Double),
    ("numeric", Type::Numeric),
    ("dec", Type::Numeric),
    ("json", Type::Jsonb),
    ("varchar", Type::Text),
    ("character varying", Type::Text),
    ("char varying", Type::Text),
    ("character", Type::Text),
    ("char", Type::Text),
];

/// Other systems' types that have no counterpart, and what to declare in their place.
const MISSING_TYPES: &[(&str, &str)] = &[
    ("uuid", "text"),
    ("serial", "int"),
    ("bigserial", "bigint"),
    ("money", "decimal(19,2)"),
    ("timetz", "time"),
    ("datetime", "timestamp"),
    ("string", "text"),
];

/// What a column list declares.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ColumnList {
    pub(crate) columns: Vec<Column>,
    pub(crate) primary_key: Vec<String>,
}

/// Reads a list such as `id bigint primary key, "Total" decimal(12,2) not null`.
pub(crate) fn parse(text: &str) -> Result<ColumnList, Error> {
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| Error::new(error.message).on(word_at(error.location)))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut parser = Parser { tokens: &tokens, next: 0, list: ColumnList::default() };
    while parser.peek().is_some() {
        parser.item()?;
        if !parser.take(&Token::Comma) && parser.peek().is_some() {
            return Err(parser.expected("a comma"));
        }
    }
    Ok(parser.list)
}

fn word_at(location: Location) -> Part {
    Part::Word { line: location.line as usize, column: location.column as usize }
}

struct Parser<'a> {
    tokens: &'a [TokenWithSpan],
    next: usize,
    list: ColumnList,
}

impl<'a> Parser<'a> {
    /// A column, or a `primary key (a, b)`.
    fn item(&mut self) -> Result<(), Error> {
        let start = self.next;
        if self.take_words("primary key") {
            let names = self.parenthesized(Self::name)?.ok_or_else(|| self.expected("`(`"))?;
            return self.set_key(start, names);
        }
        let name = self.name()?;
        if self.list.columns.len() == MAX_COLUMNS {
            return Err(self.error_at(start, TOO_MANY_COLUMNS));
        }
        if self.list.columns.iter().any(|column| column.name == name) {
            return Err(self.error_at(start, format!("column `{}` is declared twice", shortened(&name))));
        }
        let column = self.column(&name).map_err(|error| error.about(format_args!("column `{}`", shortened(&name))))?;
        self.list.columns.push(column);
        Ok(())
    }

    fn column(&mut self, name: &str) -> Result<Column, Error> {
        let mut column = Column::new(name, self.data_type()?);
        loop {
            let start = self.next;
            if self.take_words("not null") {
                column.nullable = false;
            } else if self.take_words("primary key") {
                self.set_key(start, vec![name.to_owned()])?;
            } else if !self.take_words("null") {
                break;
            }
        }
        match self.peek() {
            None | Some(Token::Comma) => Ok(column),
            Some(Token::LBracket) => Err(self
                .error_at(self.next, "an array of more than one dimension is not supported")
                .with_help("declare it as `jsonb`")),
            Some(_) => Err(self.expected("`not null`, `primary key` or a comma")),
        }
    }

    fn set_key(&mut self, start: usize, names: Vec<String>) -> Result<(), Error> {
        if !self.list.primary_key.is_empty() {
            return Err(self
                .error_at(start, "there can be only one primary key")
                .with_help("for a key of several columns, end the list with `primary key (a, b)`"));
        }
        self.list.primary_key = names;
        Ok(())
    }

    /// As in PostgreSQL, an array's stated size means nothing.
    fn data_type(&mut self) -> Result<Type, Error> {
        let ty = self.element_type()?;
        let (worded, bracketed) = (self.take_words("array"), self.take(&Token::LBracket));
        if bracketed && !self.take(&Token::RBracket) && !(self.number().is_ok() && self.take(&Token::RBracket)) {
            return Err(self.expected("`]`"));
        }
        Ok(if worded || bracketed { Type::Array(Box::new(ty)) } else { ty })
    }

    fn element_type(&mut self) -> Result<Type, Error> {
        let start = self.next;
        let Some((spelling, ty)) = TYPES.iter().find(|(spelling, _)| self.take_words(spelling)) else {
            return Err(self.unknown_type());
        };
        let numbers = self.parenthesized(Self::number)?.unwrap_or_default();
        let ty = match (ty, numbers.as_slice()) {
            (_, []) | (Type::Text, [_]) | (Type::Time | Type::Timestamp | Type::Timestamptz, [0..=6]) => ty.clone(),
            (Type::Double, [1..=24]) if *spelling == "float" => Type::Real,
            (Type::Double, [25..=53]) if *spelling == "float" => Type::Double,
            (Type::Numeric, &[precision @ 1..=38]) => Type::Decimal { precision: precision as u8, scale: 0 },
            (Type::Numeric, &[precision @ 1..=38, scale]) if scale <= precision => {
                Type::Decimal { precision: precision as u8, scale: scale as i8 }
            }
            (Type::Numeric, _) => {
                return Err(self.error_at(start, "a decimal's precision is from 1 to 38, and its scale at most that"));
            }
            _ => return Err(self.error_at(start, format!("`{spelling}` does not take this size"))),
        };
        if matches!(ty, Type::Time | Type::Timestamp) && !self.take_words("without time zone") {
            match (&ty, self.take_words("with time zone")) {
                (Type::Timestamp, true) => return Ok(Type::Timestamptz),
                (_, true) => return Err(self.error_at(start, "type `time with time zone` is not supported")),
                (_, false) => {}
            }
        }
        Ok(ty)
    }

    fn unknown_type(&self) -> Error {
        let Some(Token::Word(word)) = self.peek() else { return self.expected("a type") };
        let word = word.value.to_lowercase();
        if let Some((_, other)) = MISSING_TYPES.iter().find(|(missing, _)| *missing == word) {
            return self
                .error_at(self.next, format!("type `{word}` is not supported"))
                .with_help(format!("declare it as `{other}`"));
        }
        let error = self.error_at(self.next, format!("unknown type `{}`", shortened(&word)));
        let usual = TYPES.iter().map(|(spelling, _)| *spelling).take_while(|spelling| *spelling != "bool");
        match crate::nearest(&word, TYPES.iter().map(|(spelling, _)| *spelling)) {
            Some(near) => error.suggest(&word, [near]),
            None => error.suggest(&word, usual),
        }
    }

    fn name(&mut self) -> Result<String, Error> {
        let Some(Token::Word(word)) = self.peek() else {
            return Err(self.expected("a column's name").with_help("put an unusual name in double quotes"));
        };
        self.next += 1;
        Ok(if word.quote_style.is_some() { word.value.clone() } else { word.value.to_lowercase() })
    }

    fn number(&mut self) -> Result<u64, Error> {
        let number = match self.peek() {
            Some(Token::Number(digits, _)) => digits.parse().ok(),
            _ => None,
        };
        number.ok_or_else(|| self.expected("a whole number")).inspect(|_| self.next += 1)
    }

    /// `(a, b, …)`, if that comes next.
    fn parenthesized<T>(&mut self, one: fn(&mut Self) -> Result<T, Error>) -> Result<Option<Vec<T>>, Error> {
        if !self.take(&Token::LParen) {
            return Ok(None);
        }
        let mut items = vec![one(self)?];
        while self.take(&Token::Comma) {
            items.push(one(self)?);
        }
        if self.take(&Token::RParen) { Ok(Some(items)) } else { Err(self.expected("`)`")) }
    }

    fn peek(&self) -> Option<&'a Token> {
        self.tokens.get(self.next).map(|token| &token.token)
    }

    fn take(&mut self, token: &Token) -> bool {
        let found = self.peek() == Some(token);
        self.next += usize::from(found);
        found
    }

    /// Takes all of these unquoted words, or none.
    fn take_words(&mut self, words: &str) -> bool {
        let mut tokens = self.tokens[self.next..].iter().map(|token| &token.token);
        let found = words.split(' ').all(|expected| {
            matches!(tokens.next(), Some(Token::Word(word))
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        });
        if found {
            self.next += words.split(' ').count();
        }
        found
    }

    fn expected(&self, what: &str) -> Error {
        let found = self.peek().map_or("the end".into(), |token| format!("`{}`", shortened(&token.to_string())));
        self.error_at(self.next, format!("expected {what}, found {found}"))
    }

    fn error_at(&self, index: usize, message: impl Into<String>) -> Error {
        let token = self.tokens.get(index).or(self.tokens.last());
        Error::new(message).on(token.map_or(Part::Value, |token| word_at(token.span.start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let show = |column: &Column| format!("{} {}{}", column.name, column.ty, if column.nullable { "" } else { "!" });
        parse(text).unwrap().columns.iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn postgres_spellings_are_known() {
        assert_eq!(
            shown("a INT8, b character varying(20), c numeric(12, 2), d float(24), e float, f Double Precision"),
            "a bigint, b text, c decimal(12,2), d real, e double precision, f double precision"
        );
        assert_eq!(
            shown("a timestamp(3) with time zone, b timestamp without time zone null, c time not null, d dec(5),"),
            "a timestamptz, b timestamp, c time!, d decimal(5,0)"
        );
        assert_eq!(
            shown("a json, b numeric, c int[] not null, d varchar(3) array, e dec(4,1)[2]"),
            "a jsonb, b numeric, c int[]!, d text[], e decimal(4,1)[]"
        );
    }

    #[test]
    fn any_word_names_a_column() {
        assert_eq!(
            shown("At date, day int, order int, primary int, -- why\n\"Unit \"\"Price\"\"\" real, Größe int"),
            "at date, day int, order int, primary int, Unit \"Price\" real, größe int"
        );
    }

    #[test]
    fn a_key_is_declared_on_its_column_or_after_them() {
        assert_eq!(parse("a int, B int not null primary key").unwrap().primary_key, ["b"]);
        assert_eq!(parse("a int, b int, primary key (b, a)").unwrap().primary_key, ["b", "a"]);
    }

    #[test]
    fn faults_are_named() {
        let wide = (0..=MAX_COLUMNS).map(|index| format!("c{index} int,")).collect::<String>();
        for (text, cause) in [
            ("a", "column `a`: expected a type, found the end"),
            ("a bigitn", "did you mean `bigint`?"),
            ("a int b int", "found `b`"),
            ("a int, A text", "`a` is declared twice"),
            ("a decimal(39,2)", "from 1 to 38"),
            ("a decimal(2,3)", "scale"),
            ("a int(4)", "does not take"),
            ("a uuid", "not supported"),
            ("a int[][]", "more than one dimension"),
            ("a int[", "expected `]`"),
            ("a int default 1", "found `default`"),
            ("a int primary key, b int primary key", "only one"),
            ("\"a int", "delimiter"),
            (&wide, "1600"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
