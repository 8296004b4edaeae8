//! The attribute's options.

use proc_macro2::Span;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Error, Expr, Ident, Result, parse_quote};

/// With the three other fields, that fills the ten extents of a tiling.
const MOST_AXES: usize = 7;
/// Names that the expansion or the tiling has other uses for.
const RESERVED: [&str; 5] = ["s", "threads", "vector", "waves_n", "index"];

pub struct Axis {
    pub name: Ident,
    pub tile: Expr,
    pub is_in_grid: bool,
}

impl Axis {
    /// Its field in the tiling.
    pub fn field(&self) -> Ident {
        Ident::new(&self.name.to_string().to_lowercase(), self.name.span())
    }
}

pub struct Tiling {
    /// Those of the grid come first.
    pub axes: Vec<Axis>,
    pub threads: Expr,
    pub vector: Expr,
    pub waves_n: Option<Expr>,
}

impl Parse for Tiling {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut all = Self {
            axes: Vec::new(),
            threads: parse_quote!(256),
            vector: parse_quote!(4),
            waves_n: None,
        };
        let options = syn::meta::parser(|option| {
            match &*option.path.require_ident()?.to_string() {
                "threads" => all.threads = option.value()?.parse()?,
                "vector" => all.vector = option.value()?.parse()?,
                "waves_n" => all.waves_n = Some(option.value()?.parse()?),
                list @ ("grid" | "loops") => option.parse_nested_meta(|axis| {
                    let (name, tile) = (axis.path.require_ident()?.clone(), axis.value()?.parse()?);
                    all.add(Axis { name, tile, is_in_grid: list == "grid" })
                })?,
                _ => {
                    return Err(
                        option.error("the options are grid, loops, threads, vector and waves_n")
                    );
                }
            }
            Ok(())
        });
        options.parse2(input.parse()?)?;
        all.axes.sort_by_key(|axis| !axis.is_in_grid);
        match all.axes.is_empty() {
            true => {
                Err(Error::new(Span::call_site(), "a kernel needs an axis, as in `grid(N = 1024)`"))
            }
            false => Ok(all),
        }
    }
}

impl Tiling {
    fn add(&mut self, axis: Axis) -> Result<()> {
        let field = axis.field();
        let problem = if RESERVED.iter().any(|name| field == name) {
            "this name is reserved"
        } else if self.axes.iter().any(|other| other.field() == field) {
            "there is already an axis of this name"
        } else if self.axes.len() == MOST_AXES {
            "a kernel has at most seven axes"
        } else {
            self.axes.push(axis);
            return Ok(());
        };
        Err(Error::new(field.span(), problem))
    }
}
