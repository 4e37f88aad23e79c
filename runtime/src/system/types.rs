//! The numbers by which PostgreSQL knows types.

use crate::Type;

/// One of PostgreSQL's types.
pub(super) struct Known {
    pub oid: u32,
    /// The number of the array of it.
    pub array: u32,
    pub name: &'static str,
    /// Its name in the standard's words.
    pub spelled: &'static str,
    /// Its bytes, or -1 if they vary.
    pub size: i16,
    pub category: &'static str,
    /// What Weir holds it as.
    pub ty: Type,
}

const fn known(
    (oid, array): (u32, u32),
    name: &'static str,
    spelled: &'static str,
    size: i16,
    category: &'static str,
    ty: Type,
) -> Known {
    Known { oid, array, name, spelled, size, category, ty }
}

/// Of several that Weir holds alike, the first is the one that it gives.
pub(super) static KNOWN: [Known; 21] = [
    known((16, 1000), "bool", "boolean", 1, "B", Type::Boolean),
    known((17, 1001), "bytea", "bytea", -1, "U", Type::Bytea),
    known((20, 1016), "int8", "bigint", 8, "N", Type::Bigint),
    known((21, 1005), "int2", "smallint", 2, "N", Type::Smallint),
    known((23, 1007), "int4", "integer", 4, "N", Type::Int),
    known((25, 1009), "text", "text", -1, "S", Type::Text),
    known((700, 1021), "float4", "real", 4, "N", Type::Real),
    known((701, 1022), "float8", "double precision", 8, "N", Type::Double),
    known((1082, 1182), "date", "date", 4, "D", Type::Date),
    known((1083, 1183), "time", "time without time zone", 8, "D", Type::Time),
    known((1114, 1115), "timestamp", "timestamp without time zone", 8, "D", Type::Timestamp),
    known((1184, 1185), "timestamptz", "timestamp with time zone", 8, "D", Type::Timestamptz),
    known((1186, 1187), "interval", "interval", 16, "T", Type::Interval),
    known((1700, 1231), "numeric", "numeric", -1, "N", Type::Numeric),
    known((3802, 3807), "jsonb", "jsonb", -1, "U", Type::Jsonb),
    known((19, 1003), "name", "name", 64, "S", Type::Text),
    known((26, 1028), "oid", "oid", 4, "N", Type::Bigint),
    known((114, 199), "json", "json", -1, "U", Type::Jsonb),
    known((1042, 1014), "bpchar", "character", -1, "S", Type::Text),
    known((1043, 1015), "varchar", "character varying", -1, "S", Type::Text),
    known((2950, 2951), "uuid", "uuid", 16, "U", Type::Text),
];

/// A type as PostgreSQL describes it to a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypeId {
    /// Its number.
    pub oid: u32,
    /// The bytes of a value, or -1 if they vary.
    pub size: i16,
    /// A decimal's precision and scale, or -1.
    pub modifier: i32,
}

impl TypeId {
    /// How a type of Weir's is described.
    pub fn of(ty: &Type) -> Self {
        let (known, element) = (known_as(ty), ty.element());
        let modifier = match element.unwrap_or(ty) {
            Type::Decimal { precision, scale } => (i32::from(*precision) << 16 | i32::from(*scale) & 0x7ff) + 4,
            _ => -1,
        };
        let (oid, size) = if element.is_some() { (known.array, -1) } else { (known.oid, known.size) };
        Self { oid, size, modifier }
    }

    /// The type in which Weir holds values of the one with this number, if there is one.
    pub fn held_as(oid: u32) -> Option<Type> {
        let (known, is_array) = by_number(oid.into())?;
        if is_array { Type::array_of(known.ty.clone()) } else { Some(known.ty.clone()) }
    }
}

/// The type that `ty` is, or is an array of.
pub(super) fn known_as(ty: &Type) -> &'static Known {
    let ty = match ty.element().unwrap_or(ty) {
        Type::Decimal { .. } => &Type::Numeric,
        ty => ty,
    };
    KNOWN.iter().find(|known| known.ty == *ty).expect("every type has a number")
}

/// The type with this number, and whether that is the number of its array.
fn by_number(oid: u64) -> Option<(&'static Known, bool)> {
    let known = KNOWN.iter().find(|known| oid == u64::from(known.oid) || oid == u64::from(known.array))?;
    Some((known, oid == u64::from(known.array)))
}

/// What `format_type` gives.
pub(super) fn spell(oid: u64, modifier: i64) -> Option<String> {
    let (known, is_array) = by_number(oid)?;
    let size = (known.ty == Type::Numeric && modifier >= 4)
        .then(|| format!("({},{})", (modifier - 4) >> 16, (modifier - 4) & 0x7ff));
    Some(format!("{}{}{}", known.spelled, size.unwrap_or_default(), if is_array { "[]" } else { "" }))
}
