//! How each instance would run a pass.

use tilekit_kernels::layout::Index;

use super::correlation::{Correlation, FILTER, OUTPUT};
use super::direct::Direct;
use super::implicit::Implicit;
use super::layer::Layer;
use super::output::Room;
use super::route::Route;
use super::{Conv, ConvAlgorithm, ConvPass};
use crate::backend::{Launch, Machine};
use crate::ops::choose::{NARROW_LIMIT, Offer, Problem, Verdict, cheapest, require};
use crate::ops::gemm;
use crate::ops::gemm::product::Product;
use crate::{DType, Device, Gemm, Instance, Result};

/// A pass, and what its plan may use.
pub struct Request<'a> {
    device: &'a Device,
    options: &'a Conv,
    dtype: DType,
    is_narrow: bool,
    /// None if there is nothing to write. The first is the plainest.
    routes: Vec<Route>,
    workspace_bytes: usize,
    /// The first route as a plain product, if it is one.
    product: Option<(Product, Gemm)>,
}

enum Way {
    Direct(Direct),
    Implicit(Box<Implicit>),
}

impl<'a> Request<'a> {
    pub fn new(device: &'a Device, options: &'a Conv, layer: &Layer) -> Result<Self> {
        let workspace_bytes = match options.pass {
            ConvPass::Forward => options.workspace_bytes.min(2 * layer.desc(FILTER).bytes()),
            _ => options.workspace_bytes,
        };
        let mut routes = Vec::new();
        if layer.desc(OUTPUT).is_empty() {
        } else if options.algorithm == Some(ConvAlgorithm::Im2Col) {
            routes.push(Route::by_columns(layer, &options.window)?);
        } else {
            routes.push(Route::plain(layer.correlation()));
            routes.extend(Route::reordered(layer, workspace_bytes)?);
        }
        let product = routes.first().and_then(|route| {
            // A product's own split would start where the workspace does.
            let room = if route.bytes == 0 { workspace_bytes } else { 0 };
            let op = Gemm::new().precision(options.precision).tiling(options.tiling.clone());
            Some((route.whole.as_product()?, op.workspace(room)))
        });
        let dtype = layer.desc(OUTPUT).dtype();
        let fits = |route: &Route| (route.bytes / dtype.bytes()) as i64 <= NARROW_LIMIT;
        let is_narrow = layer.is_narrow && routes.iter().all(fits);
        Ok(Self { device, options, dtype, is_narrow, routes, workspace_bytes, product })
    }

    fn as_gemm(&self) -> Option<gemm::offers::Request<'_>> {
        let (product, options) = self.product.as_ref()?;
        Some(gemm::offers::Request::new(self.device, options, *product))
    }

    fn room(&self, route: &Route) -> Room {
        let can_split = route.phases.len() == 1;
        let bytes = if can_split { self.workspace_bytes.saturating_sub(route.bytes) } else { 0 };
        Room { start: route.bytes, bytes }
    }
}

impl Problem for Request<'_> {
    fn subject(&self) -> (&'static str, DType) {
        ("convolution", self.dtype)
    }

    fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    fn is_narrow(&self) -> bool {
        self.is_narrow
    }

    fn considers(&self, instance: &Instance) -> bool {
        let is_own = instance.kernel().starts_with("conv_")
            && instance.types()[0] == self.dtype.name()
            && self.options.tiling.reaches(instance, self.device.arch());
        is_own || self.as_gemm().is_some_and(|request| request.considers(instance))
    }

    fn offer<I: Index>(&self, instance: &'static Instance) -> Verdict {
        let is_direct = instance.kernel() == "conv_direct";
        require(
            self.options
                .algorithm
                .is_none_or(|asked| (asked == ConvAlgorithm::Direct) == is_direct),
            "it is of another algorithm",
        )?;
        if let Some(request) = self.as_gemm().filter(|request| request.considers(instance)) {
            let (Offer { cost, launches }, route) =
                (request.offer::<I>(instance)?, &self.routes[0]);
            let launches = [route.launches.clone(), launches].concat();
            return Ok(Offer { cost: cost + route.microseconds(), launches });
        }
        require(
            instance.is_built_for(self.device.arch()),
            "it is not built for this architecture",
        )?;
        self.options.precision.admits(instance)?;

        let machine = self.device.machine;
        let price = |nth: usize| {
            let route = &self.routes[nth];
            let ways = route
                .phases
                .iter()
                .map(|phase| Way::new(phase, instance, self.room(route), &machine));
            let ways: Vec<_> = ways.collect::<Result<_, _>>()?;
            Ok((
                route.microseconds() + ways.iter().map(Way::microseconds).sum::<f64>(),
                route,
                ways,
            ))
        };
        let (cost, route, ways) = cheapest((0..self.routes.len()).map(price), |priced| priced.0)?;
        let mut launches = route.launches.clone();
        for (way, phase) in ways.iter().zip(&route.phases) {
            launches.extend(way.launches::<I>(phase, instance, self.room(route), &machine)?);
        }
        Ok(Offer { cost, launches })
    }
}

impl Way {
    fn new(
        all: &Correlation,
        instance: &Instance,
        room: Room,
        machine: &Machine,
    ) -> Result<Self, &'static str> {
        match instance.tiling_as() {
            Some(tiling) => Direct::new(all, tiling, room, machine).map(Self::Direct),
            None => Implicit::new(all, instance, room, machine).map(Box::new).map(Self::Implicit),
        }
    }

    fn microseconds(&self) -> f64 {
        match self {
            Self::Direct(way) => way.microseconds,
            Self::Implicit(way) => way.microseconds,
        }
    }

    fn launches<I: Index>(
        &self,
        all: &Correlation,
        instance: &'static Instance,
        room: Room,
        machine: &Machine,
    ) -> Result<Vec<Launch>, &'static str> {
        match self {
            Self::Direct(way) => way.launches::<I>(all, instance, room, machine),
            Self::Implicit(way) => way.launches::<I>(all, instance, room, machine),
        }
    }
}
