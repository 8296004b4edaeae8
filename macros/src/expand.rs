//! The items that a kernel becomes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, ItemFn, Result, ReturnType, parse_quote};

use crate::parameters::{Kind, Parameter, Shape};
use crate::tiling::Tiling;

/// What the parameters contribute, each list in their order.
#[derive(Default)]
struct Lists {
    /// For the device: the arguments of the body, and what describes them.
    arguments: Vec<TokenStream>,
    signatures: Vec<TokenStream>,
    shared: Vec<TokenStream>,
    /// For the host: the parameters of the call, and their values.
    parameters: Vec<TokenStream>,
    tensors: Vec<TokenStream>,
    scalars: Vec<TokenStream>,
}

impl Lists {
    fn add(&mut self, Parameter { name, kind }: &Parameter, tiling: &Tiling) {
        match kind {
            Kind::Block => self.arguments.push(quote!(parameters.block())),
            Kind::Tensor { is_output, shape: Shape { element, axes, .. } } => {
                let (nth, text) = (self.tensors.len(), name.to_string());
                let (view, mutable) = if *is_output {
                    (quote!(output), quote!(mut))
                } else {
                    (quote!(input), quote!())
                };
                self.arguments.push(quote!(parameters.#view::<_, _, _, #nth>()));
                self.signatures.push(quote!(instance::TensorSignature {
                    name: #text,
                    dtype: definition::dtype::<#element>(),
                    axes: &[#(#axes),*],
                    is_output: #is_output,
                }));
                self.parameters.push(quote!(#name: &'a #mutable X));
                self.tensors.push(quote!(&*#name));
            }
            Kind::Shared(Shape { element, axes, .. }) => {
                let (nth, fields) =
                    (self.shared.len(), axes.iter().map(|&axis| tiling.axes[axis].field()));
                self.arguments.push(quote!(parameters.shared::<_, _, _, #nth>()));
                self.shared.push(quote!([#(Line__::TILING.#fields,)* size_of::<#element>()]));
            }
            Kind::Scalar(number) => {
                let nth = self.scalars.len();
                self.arguments.push(quote!(parameters.scalar::<_, #nth>()));
                self.parameters.push(quote!(#name: #number));
                self.scalars.push(quote!(::tilekit_kernels::element::Element::to_bits(#name)));
            }
        }
    }
}

pub fn expand(tiling: &Tiling, mut body: ItemFn) -> Result<TokenStream> {
    let (signature, mut lists, mut used) = (&mut body.sig, Lists::default(), Vec::<usize>::new());
    if let ReturnType::Type(..) = signature.output {
        return Err(Error::new_spanned(
            &signature.output,
            "a kernel gives its results through an `Out`",
        ));
    } else if signature.generics.type_params().count() != signature.generics.params.len() {
        return Err(Error::new_spanned(
            &signature.generics,
            "a kernel is generic only over element types",
        ));
    }
    for argument in &mut signature.inputs {
        let parameter = Parameter::read(argument, tiling)?;
        lists.add(&parameter, tiling);
        if let Kind::Tensor { shape, .. } = &parameter.kind {
            used.extend(&shape.axes);
        }
    }
    if let Some((_, axis)) =
        tiling.axes.iter().enumerate().find(|it| it.1.is_in_grid && !used.contains(&it.0))
    {
        return Err(Error::new_spanned(&axis.name, "no tensor has this axis, so it has no length"));
    }

    let (name, generics) = (signature.ident.clone(), signature.generics.clone());
    let (bounded, types) =
        (generics.params.iter(), Vec::from_iter(generics.type_params().map(|it| &it.ident)));
    let (where_clause, visibility) = (&generics.where_clause, body.vis.clone());
    let docs: Vec<_> =
        body.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
    let axis_names = Vec::from_iter(tiling.axes.iter().map(|axis| &axis.name));
    let own = &mut body.sig.generics.params;
    own.push(parse_quote!(S: ::tilekit_kernels::tile::Setup));
    own.extend(
        axis_names.iter().map(|axis| -> syn::GenericParam {
            parse_quote!(#axis: ::tilekit_kernels::tile::Extent)
        }),
    );
    (body.sig.ident, body.vis) = (format_ident!("body"), syn::Visibility::Inherited);

    let Lists { arguments, signatures, shared, parameters, tensors, scalars } = lists;
    let Tiling { axes, threads, vector, waves_n } = tiling;
    let (waves_n_type, waves_n) = match waves_n {
        Some(waves_n) => (quote!(Line__::E2), waves_n.clone()),
        None => (quote!(()), parse_quote!(1)),
    };
    let (fields, tiles) =
        (Vec::from_iter(axes.iter().map(|axis| axis.field())), axes.iter().map(|axis| &axis.tile));
    let (in_grid, extents) = (
        axes.iter().map(|axis| axis.is_in_grid),
        (3..3 + axes.len()).map(|nth| format_ident!("E{nth}")),
    );
    let (counts, scalar_count) = ([axes.len(), tensors.len(), scalars.len()], scalars.len());
    let counts = quote!(#(#counts),*);
    let module_doc = format!("The tiling and the instances of [`{name}`](fn@{name}).");
    Ok(quote! {
        #(#docs)*
        #[allow(clippy::too_many_arguments)]
        #visibility fn #name<'a, X>(#(#parameters),*) -> ::tilekit_kernels::instance::Call<'a, X, #counts> {
            ::tilekit_kernels::instance::Call {
                name: stringify!(#name),
                template: ::tilekit_kernels::instance::Template::of::<#name::Definition>(),
                tensors: [#(#tensors),*],
                scalars: [#(#scalars),*],
            }
        }

        #[doc = #module_doc]
        #visibility mod #name {
            #[allow(unused_imports)]
            use super::*;

            ::tilekit_kernels::tiling! {
                /// What a line of a catalog may set.
                pub struct Tiling {
                    #(#[doc = "A tile's length along this axis."] #fields: usize = #tiles,)*
                    /// Those of a block.
                    threads: usize = #threads,
                    /// The neighbouring columns that a thread holds.
                    vector: usize = #vector,
                    /// The waves that share an accumulator's columns.
                    waves_n: usize = #waves_n,
                }
                extents(threads, vector, waves_n, #(#fields),*);
            }

            #[doc(hidden)]
            impl Tiling {
                pub const fn registers(&self) -> usize { 0 }
                pub const fn check(&self) {}
            }

            #[doc(hidden)]
            pub struct Definition<Types = ()>(::core::marker::PhantomData<Types>);

            /// The kernel for some element types and a line of a catalog.
            pub type Instance<#(#types,)* Line> =
                ::tilekit_kernels::tile::definition::Safe<Definition<(#(#types,)* Line,)>, #counts>;
        }

        const _: () = {
            #[allow(clippy::too_many_arguments, clippy::extra_unused_type_parameters, unused_parens)]
            #[inline]
            #body

            const _: () = {
                use ::tilekit_kernels::{instance, tile::definition};

                impl<#(#bounded,)* Line__: instance::Tiled<#name::Tiling> + instance::Extents>
                    definition::Definition<#counts> for #name::Definition<(#(#types,)* Line__,)> #where_clause
                {
                    const SIGNATURE: instance::Signature = instance::Signature {
                        site: concat!(file!(), ":", line!()),
                        axes: &[#(instance::AxisSignature {
                            name: stringify!(#axis_names),
                            tile: Line__::TILING.#fields,
                            is_in_grid: #in_grid,
                        }),*],
                        tensors: &[#(#signatures),*],
                        scalars: #scalar_count,
                    };
                    const TEMPLATE: instance::Template = instance::Template::of::<#name::Definition>();
                    const SHARED: &'static [[usize; 3]] = &[#(#shared),*];
                    type Threads = Line__::E0;
                    type Vector = Line__::E1;
                    type WavesN = #waves_n_type;

                    #[inline]
                    fn run<S: ::tilekit_kernels::tile::Setup>(parameters: &definition::Parameters<'_, S, Self, #counts>) {
                        body::<#(#types,)* S, #(Line__::#extents),*>(#(#arguments),*);
                    }
                }
            };
        };
    })
}
