//! How each instance would run a pass.

use super::correlation::{Correlation, FILTER, OUTPUT};
use super::direct::Direct;
use super::implicit::Implicit;
use super::layer::Layer;
use super::output::Room;
use super::phase::Phase;
use super::route::Route;
use super::{Conv, ConvAlgorithm, ConvPass};
use crate::backend::{Launch, Machine};
use crate::fields::Index;
use crate::ops::choose::{NARROW_LIMIT, Offer, Problem, Verdict, cheapest, require, within};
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
    Implicit(Implicit),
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

    /// The cheapest for one of the convolution kernels, with its cost and its ways.
    fn best_route(
        &self,
        instance: &Instance,
        mut limit: f64,
    ) -> Result<(f64, &Route, Vec<Way>), &'static str> {
        require(
            instance.is_built_for(self.device.arch()),
            "it is not built for this architecture",
        )?;
        self.options.precision.admits(instance)?;
        let price = |route| {
            let (cost, ways) = self.price(route, instance, limit)?;
            limit = cost;
            Ok((cost, route, ways))
        };
        cheapest(self.routes.iter().map(price), |priced| priced.0)
    }

    /// The cost of `instance` on `route`, and its way with each phase.
    fn price(
        &self,
        route: &Route,
        instance: &Instance,
        limit: f64,
    ) -> Result<(f64, Vec<Way>), &'static str> {
        let (room, mut cost, mut ways) = (self.room(route), route.microseconds(), Vec::new());
        for phase in &route.phases {
            within(limit, cost)?;
            let way = Way::new(phase, instance, room, &self.device.machine, limit - cost)?;
            cost += way.microseconds();
            ways.push(way);
        }
        within(limit, cost).map(|()| (cost, ways))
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
        let is_own = || {
            instance.kernel().starts_with("conv_")
                && self.options.tiling.reaches(instance, self.device.arch())
        };
        instance.reads(self.dtype)
            && (is_own() || self.as_gemm().is_some_and(|request| request.considers(instance)))
    }

    fn is_asked_for(&self, instance: &Instance) -> bool {
        let is_direct = instance.kernel() == "conv_direct";
        self.options.algorithm.is_none_or(|asked| (asked == ConvAlgorithm::Direct) == is_direct)
    }

    fn offer<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        if let Some(request) = self.as_gemm().filter(|request| request.considers(instance)) {
            let route = &self.routes[0];
            let Offer { cost, launches } =
                request.offer::<I>(instance, limit - route.microseconds())?;
            let launches = [route.launches()?, launches].concat();
            return Ok(Offer { cost: cost + route.microseconds(), launches });
        }
        let (cost, route, ways) = self.best_route(instance, limit)?;
        let mut launches = route.launches()?;
        for (way, phase) in ways.iter().zip(&route.phases) {
            launches.extend(way.launches::<I>(
                phase,
                instance,
                self.room(route),
                &self.device.machine,
            )?);
        }
        Ok(Offer { cost, launches })
    }

    fn quote<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        if self.as_gemm().is_some_and(|request| request.considers(instance)) {
            return self.offer::<I>(instance, limit);
        }
        Ok(Offer { cost: self.best_route(instance, limit)?.0, launches: Vec::new() })
    }
}

impl Way {
    fn new(
        all: &Phase,
        instance: &Instance,
        room: Room,
        machine: &Machine,
        limit: f64,
    ) -> Result<Self, &'static str> {
        match instance.tiling_as() {
            Some(tiling) => Direct::new(all, tiling, room, machine, limit).map(Self::Direct),
            None => Implicit::new(all, instance, room, machine, limit).map(Self::Implicit),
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
