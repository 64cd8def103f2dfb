//! A recipe's containers, which choose the steps that a sample gets before any pixel is seen.
//!
//! Crops and flips draw in turn from one stream, as they did in version 1. Every other step has a
//! stream of its own, which follows from its name and from how many of that name come before it. So
//! adding a step to a recipe leaves the draws of the others as they were.

use std::collections::HashMap;

use super::Transform;
use crate::Error;
use crate::random::{Random, derive};

/// The most steps of a recipe, containers included.
const MAX_STEPS: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Step {
        place: usize,
        stream: u64,
        transform: Transform,
    },
    Sequence(Vec<Node>),
    Apply {
        stream: u64,
        p: f64,
        steps: Box<Node>,
    },
    Choice {
        stream: u64,
        weights: Vec<f64>,
        options: Vec<Node>,
    },
    Order {
        stream: u64,
        steps: Vec<Node>,
    },
}

/// A step that is to run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chosen<'a> {
    /// Among the recipe's steps, not counting containers.
    pub place: usize,
    /// That of its own stream.
    pub seed: u64,
    pub transform: &'a Transform,
}

/// Turns lists of transforms into nodes, and numbers their steps as they come.
#[derive(Default)]
pub(crate) struct Compiler {
    places: usize,
    nodes: usize,
    /// How many of each name there have been in this part.
    seen: HashMap<String, u64>,
}

impl Compiler {
    /// Compiles a part of a recipe that has a seed of its own, such as a view.
    pub fn part<'a>(
        &mut self,
        steps: impl IntoIterator<Item = &'a Transform>,
    ) -> Result<Node, Error> {
        self.seen.clear();
        self.sequence(steps)
    }

    fn sequence<'a>(
        &mut self,
        steps: impl IntoIterator<Item = &'a Transform>,
    ) -> Result<Node, Error> {
        Ok(Node::Sequence(self.nodes(steps)?))
    }

    fn nodes<'a>(
        &mut self,
        steps: impl IntoIterator<Item = &'a Transform>,
    ) -> Result<Vec<Node>, Error> {
        steps.into_iter().map(|step| self.node(step)).collect()
    }

    fn node(&mut self, transform: &Transform) -> Result<Node, Error> {
        self.nodes += 1;
        if self.nodes > MAX_STEPS {
            return Err(transform.error(format!("a recipe may have at most {MAX_STEPS} steps")));
        }
        transform
            .validate()
            .map_err(|reason| transform.error(reason))?;
        let stream = self.stream(transform.name());
        Ok(match transform {
            Transform::Compose { transforms } => self.sequence(transforms)?,
            Transform::RandomApply { transforms, p } => Node::Apply {
                stream,
                p: *p,
                steps: Box::new(self.sequence(transforms)?),
            },
            Transform::RandomChoice { transforms, p } => {
                let weights = p.clone().unwrap_or_else(|| vec![1.0; transforms.len()]);
                Node::Choice {
                    stream,
                    weights,
                    options: self.nodes(transforms)?,
                }
            }
            Transform::RandomOrder { transforms } => Node::Order {
                stream,
                steps: self.nodes(transforms)?,
            },
            Transform::Views { .. } => {
                let reason =
                    "it can come only once in a transform, and not inside a random container";
                return Err(transform.error(reason));
            }
            _ => {
                self.places += 1;
                Node::Step {
                    place: self.places - 1,
                    stream,
                    transform: transform.clone(),
                }
            }
        })
    }

    fn stream(&mut self, name: String) -> u64 {
        let of_name = name.bytes().map(u64::from).fold(0, derive);
        let seen = self.seen.entry(name).or_default();
        *seen += 1;
        derive(of_name, *seen)
    }
}

impl Node {
    /// Adds the steps that this seed gives, in their order.
    pub fn choose<'a>(&'a self, seed: u64, chosen: &mut Vec<Chosen<'a>>) {
        let random = |stream: &u64| Random(derive(seed, *stream));
        match self {
            Self::Step {
                place,
                stream,
                transform,
            } => {
                chosen.push(Chosen {
                    place: *place,
                    seed: derive(seed, *stream),
                    transform,
                });
            }
            Self::Sequence(steps) => steps.iter().for_each(|step| step.choose(seed, chosen)),
            Self::Apply { stream, p, steps } => {
                if random(stream).chance(*p) {
                    steps.choose(seed, chosen);
                }
            }
            Self::Choice {
                stream,
                weights,
                options,
            } => {
                options[random(stream).weighted(weights)].choose(seed, chosen);
            }
            Self::Order { stream, steps } => {
                let mut steps: Vec<&Self> = steps.iter().collect();
                random(stream).shuffle(&mut steps);
                steps.iter().for_each(|step| step.choose(seed, chosen));
            }
        }
    }

    /// Every step that it may choose.
    pub fn steps(&self) -> Vec<&Transform> {
        match self {
            Self::Step { transform, .. } => vec![transform],
            Self::Apply { steps, .. } => steps.steps(),
            Self::Sequence(nodes)
            | Self::Choice { options: nodes, .. }
            | Self::Order { steps: nodes, .. } => nodes.iter().flat_map(Self::steps).collect(),
        }
    }
}
