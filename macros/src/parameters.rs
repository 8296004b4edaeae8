//! The function's parameters.

use syn::{Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, Type, parse_quote};

use crate::tiling::Tiling;

pub struct Parameter {
    pub name: Ident,
    pub kind: Kind,
}

pub enum Kind {
    Block,
    Tensor { is_output: bool, shape: Shape },
    Shared(Shape),
    Scalar(Box<Type>),
}

/// The arguments of a tensor's or a shared tile's type.
pub struct Shape {
    pub element: Box<Type>,
    /// The numbers of its axes.
    pub axes: Vec<usize>,
    /// The rows and the columns of its tiles, where it has them.
    pub tile: [Option<usize>; 2],
}

impl Parameter {
    /// Reads `argument`, and gives its type the arguments that the source leaves out.
    pub fn read(argument: &mut FnArg, tiling: &Tiling) -> Result<Self> {
        let FnArg::Typed(argument) = argument else {
            return Err(Error::new_spanned(argument, "a kernel is not a method"));
        };
        let Pat::Ident(pattern) = &*argument.pat else {
            return Err(Error::new_spanned(&argument.pat, "a kernel's parameter is a plain name"));
        };
        let (name, written) = (pattern.ident.clone(), argument.ty.clone());
        let refuse = |problem: String| Err(Error::new_spanned(&written, problem));
        let Type::Path(path) = &mut *argument.ty else {
            return refuse(
                "a parameter is a Block, an In, an Out, a SharedTile or a number".into(),
            );
        };
        let last = path.path.segments.last_mut().expect("a path is not empty");
        let kind = match &*last.ident.to_string() {
            "Block" => {
                last.arguments = PathArguments::AngleBracketed(parse_quote!(<S>));
                return Ok(Self { name, kind: Kind::Block });
            }
            kind @ ("In" | "Out" | "SharedTile") => kind.to_owned(),
            _ => return Ok(Self { name, kind: Kind::Scalar(written) }),
        };

        let shape = Shape::read(&last.arguments, tiling, &written)?;
        let [rows, columns] = shape.tile.map(|axis| axis.map(|axis| &tiling.axes[axis].name));
        let (element, rows, columns) = (&shape.element, rows.into_iter(), columns.into_iter());
        let types: syn::AngleBracketedGenericArguments =
            parse_quote!(<S, #element, (#(#rows)*), (#(#columns)*)>);
        last.arguments = PathArguments::AngleBracketed(types);
        if kind == "SharedTile" {
            return match (shape.axes.len(), shape.tile) {
                (2, [Some(_), Some(_)]) => Ok(Self { name, kind: Kind::Shared(shape) }),
                _ => refuse("a shared tile has two axes".into()),
            };
        }
        let mut axes = tiling.axes.iter().enumerate();
        match axes.find(|(nth, axis)| axis.is_in_grid && !shape.axes.contains(nth)) {
            Some((_, axis)) if kind == "Out" => refuse(format!(
                "`{name}` lacks the grid's axis `{0}`, so several blocks would write it; move `{0}` to `loops`",
                axis.name
            )),
            _ => Ok(Self { name, kind: Kind::Tensor { is_output: kind == "Out", shape } }),
        }
    }
}

impl Shape {
    fn read(arguments: &PathArguments, tiling: &Tiling, whole: &Type) -> Result<Self> {
        let malformed =
            || Error::new_spanned(whole, "give an element type and its axes, as in `<f32, M, N>`");
        let PathArguments::AngleBracketed(arguments) = arguments else { return Err(malformed()) };
        let types = arguments.args.iter().map(|argument| match argument {
            GenericArgument::Type(one) => Ok(one),
            _ => Err(malformed()),
        });
        let types = types.collect::<Result<Vec<_>>>()?;
        let (&element, written) = types.split_first().ok_or_else(malformed)?;

        let mut axes = Vec::new();
        for (nth, &axis) in written.iter().enumerate() {
            let number = match axis {
                Type::Tuple(unit) if unit.elems.is_empty() && nth + 2 >= written.len() => None,
                Type::Path(path)
                    if let Some(number) =
                        tiling.axes.iter().position(|it| path.path.is_ident(&it.name)) =>
                {
                    Some(number)
                }
                _ => {
                    return Err(Error::new_spanned(
                        axis,
                        "this is not an axis of `grid` or `loops`",
                    ));
                }
            };
            axes.push(number);
        }
        let tile = [2, 1].map(|back| *axes.get(axes.len().checked_sub(back)?)?);
        Ok(Self {
            element: element.clone().into(),
            axes: axes.into_iter().flatten().collect(),
            tile,
        })
    }
}
