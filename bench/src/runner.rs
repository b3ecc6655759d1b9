//! Runs scenarios with one broker at work at a time, and as few JVM warm-ups as will do. The machine's speed
//! drifts more in a few minutes than some margins are wide, so Kerolox's turn comes straight after the peer's,
//! unless they have replicas.

use std::cmp::Reverse;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::brokers::{Broker, Product, Setup, Shape};
use crate::interruption::Interruption;
use crate::machine::Cpus;
use crate::report::{Outcome, quantity};
use crate::scenarios::Scenario;
use crate::toolkit::Toolkit;
use crate::trial::{Effort, Figure, Trial};
use crate::{amqp, grpc, kafka, measure, usage};

struct Running {
    setup: Setup,
    broker: Box<dyn Broker>,
    needs_first_warm_up: bool,
}

pub struct Runner {
    toolkit: Toolkit,
    effort: Effort,
    cpus: Cpus,
    interruption: Interruption,
    started: Instant,
    peer: Option<Running>,
}

impl Runner {
    pub fn new(toolkit: Toolkit, effort: Effort) -> Result<Self> {
        let interruption = Interruption::catch_signals()?;
        let cpus = Cpus::pin_load()?;
        Ok(Self { toolkit, effort, cpus, interruption, started: Instant::now(), peer: None })
    }

    pub fn run(
        mut self,
        scenarios: Vec<&'static Scenario>,
        only: Option<Product>,
    ) -> Result<Vec<Outcome>> {
        let (paired, scenarios): (Vec<_>, Vec<_>) = scenarios
            .into_iter()
            .partition(|it| only.is_none() && it.setups[0].shape.is_measured_in_pairs());
        let pairs =
            paired.into_iter().map(|it| self.median_pair(it)).collect::<Result<Vec<_>>>()?;

        let blank = |row| Outcome { row, figures: [None; 2] };
        let mut outcomes: Vec<Vec<_>> =
            scenarios.iter().map(|scenario| scenario.rows.iter().map(blank).collect()).collect();

        let mut jobs = Vec::new();
        for (index, scenario) in scenarios.iter().enumerate() {
            let sides = scenario.setups.iter().copied().enumerate();
            jobs.extend(sides.map(|(side, setup)| (setup, index, side)));
        }
        jobs.retain(|(setup, ..)| only.is_none_or(|product| product == setup.product));
        jobs.sort_by_key(|&(setup, index, side)| {
            let Scenario { setups, from_start_up, .. } = scenarios[index];
            let kept = setups.get(1).filter(|_| setup.shape.can_pause()).unwrap_or(&setup);
            (*kept, !from_start_up, index, Reverse(side))
        });

        for (setup, index, side) in jobs {
            let figures = self.measure(scenarios[index], setup)?;
            assert_eq!(figures.len(), outcomes[index].len(), "a figure for each row");
            for (outcome, figure) in outcomes[index].iter_mut().zip(figures) {
                let (label, value) = (outcome.row.label, quantity(figure.value, outcome.row.unit));
                eprintln!(
                    "{:>4} s  {:?}: {label}: {value}",
                    self.started.elapsed().as_secs(),
                    setup.product
                );
                outcome.figures[side] = Some(figure);
            }
        }
        Ok(pairs.into_iter().chain(outcomes.into_iter().flatten()).collect())
    }

    /// Several short turns each. The scenario has one row, of which more is better.
    fn median_pair(&mut self, scenario: &'static Scenario) -> Result<Outcome> {
        let (whole, mut pairs) = (self.effort, Vec::new());
        self.effort.runs = 1;
        for _ in 0..2 * whole.runs - 1 {
            let theirs = self.measure(scenario, scenario.setups[1])?[0];
            let ours = self.measure(scenario, scenario.setups[0])?[0];
            self.effort.jvm_feature_warm_up = whole.native_warm_up;
            let seconds = self.started.elapsed().as_secs();
            eprintln!(
                "{seconds:>4} s  {}: {:.0} against {:.0}",
                scenario.name, ours.value, theirs.value
            );
            pairs.push([ours, theirs]);
        }
        self.effort = whole;
        pairs.sort_by(|[a, b], [c, d]| (a.value / b.value).total_cmp(&(c.value / d.value)));
        Ok(Outcome { row: &scenario.rows[0], figures: pairs[pairs.len() / 2].map(Some) })
    }

    fn measure(&mut self, scenario: &Scenario, setup: Setup) -> Result<Vec<Figure>> {
        if setup.product.runs_on_vm() {
            let kept = self.peer.take().filter(|it| it.setup == setup && !scenario.from_start_up);
            let mut peer = kept.map_or_else(|| self.start(setup), Ok)?;
            let figures = self.measure_on(&mut peer, scenario);
            self.peer = Some(peer);
            return figures;
        }
        self.peer.take_if(|peer| {
            scenario.setups.get(1) != Some(&peer.setup) || !setup.shape.can_pause()
        });
        let set_paused =
            |is_paused| self.peer.iter().try_for_each(|it| it.broker.set_paused(is_paused));
        set_paused(true)?;
        let figures = self.measure_on(&mut self.start(setup)?, scenario)?;
        set_paused(false).map(|()| figures)
    }

    fn start(&self, setup: Setup) -> Result<Running> {
        usage::sync_stores()?;
        let broker = setup.start(&self.toolkit, &self.cpus, &self.effort)?;
        Ok(Running { setup, broker, needs_first_warm_up: setup.product.runs_on_vm() })
    }

    fn measure_on(&self, running: &mut Running, scenario: &Scenario) -> Result<Vec<Figure>> {
        let setup = running.setup;
        let trial = Trial {
            name: scenario.name,
            product: setup.product,
            broker: &*running.broker,
            toolkit: &self.toolkit,
            cpus: &self.cpus,
            effort: self.effort,
            interruption: &self.interruption,
        };
        let failure =
            || format!("{} failed on {:?}\n{}", scenario.name, setup.product, trial.broker.log());
        if running.needs_first_warm_up && !scenario.from_start_up {
            let warm_up = match setup.shape {
                Shape::WithProxy => grpc::first_warm_up,
                Shape::ForKafka => kafka::first_warm_up,
                Shape::ForAmqp => amqp::first_warm_up,
                _ => measure::first_warm_up,
            };
            warm_up(&trial).with_context(failure)?;
            running.needs_first_warm_up = false;
        }
        (scenario.measure)(&trial).with_context(failure)
    }
}
