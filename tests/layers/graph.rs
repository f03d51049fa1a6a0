//! Resolves the paths that a crate's modules mention, and finds the circles among sibling modules.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use crate::source::{Crate, Segments};

/// For each module, the siblings that it or its descendants import, each with one import as the evidence.
type Graph = BTreeMap<Segments, BTreeMap<Segments, String>>;

pub struct Circle {
    /// It starts and ends with the same module.
    pub modules: String,
    evidence: Vec<String>,
}

impl fmt::Display for Circle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "these modules import each other in a circle: {}", self.modules)?;
        self.evidence.iter().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

/// Follows one path, through re-exports and glob imports.
struct Resolver<'a> {
    modules: &'a Crate,
    /// Every module that the path leads through.
    passed: BTreeSet<Segments>,
    /// The lookups under way, since glob imports may refer to each other.
    pending: Vec<(Segments, &'a str)>,
}

enum Target {
    Module(Segments),
    Item,
}

impl<'a> Resolver<'a> {
    fn new(modules: &'a Crate) -> Self {
        Self { modules, passed: BTreeSet::new(), pending: Vec::new() }
    }

    /// `None` if the path does not start in this crate.
    fn resolve(&mut self, from: &Segments, path: &'a [String]) -> Option<Target> {
        let mut current = from.clone();
        for (position, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => current.clear(),
                "super" => _ = current.pop(),
                "self" => {}
                name => match self.look_up(&current, name) {
                    Some(Target::Module(module)) => current = module,
                    // A macro may have defined it.
                    item => return item.or((position > 0).then_some(Target::Item)),
                },
            }
            self.passed.insert(current.clone());
        }
        Some(Target::Module(current))
    }

    fn look_up(&mut self, within: &Segments, name: &'a str) -> Option<Target> {
        let (module, child) = (&self.modules[within], [within, &[name.to_owned()][..]].concat());
        if self.modules.contains_key(&child) {
            return Some(Target::Module(child));
        } else if module.defined.contains(name) {
            return Some(Target::Item);
        } else if self.pending.contains(&(within.clone(), name)) {
            return None;
        }
        self.pending.push((within.clone(), name));
        let imports = |wanted| module.imports.iter().filter(move |(bound, _)| bound == wanted).map(|(_, path)| path);
        // Each architecture may bind the name to something else, and all of them count.
        let mut found: Vec<_> = imports(name).map(|path| self.resolve(within, path).unwrap_or(Target::Item)).collect();
        if found.is_empty() && self.pending.iter().filter(|(module, _)| module == within).count() == 1 {
            found.extend(imports("*").filter_map(|glob| self.look_through(within, glob, name)));
        }
        self.pending.pop();
        found.pop()
    }

    /// Looks for a name among those of a glob import, which is passed only if it has that name.
    fn look_through(&mut self, within: &Segments, glob: &'a [String], name: &'a str) -> Option<Target> {
        let before = self.passed.clone();
        let found = match self.resolve(within, glob) {
            Some(Target::Module(module)) => self.look_up(&module, name),
            _ => None,
        };
        if found.is_none() {
            self.passed = before;
        }
        found
    }
}

fn graph(modules: &Crate) -> Graph {
    let mut graph = Graph::new();
    for (from, path) in modules.iter().flat_map(|(from, module)| module.mentions.iter().map(move |it| (from, it))) {
        let mut resolver = Resolver::new(modules);
        // A lone word is never a module, though a variable may have the name of one.
        if matches!(resolver.resolve(from, path), Some(Target::Module(_))) && path.len() == 1 {
            continue;
        }
        for to in resolver.passed {
            if let Some(depth) = from.iter().zip(&to).position(|(own, other)| own != other) {
                let evidence = || format!("{} uses {}", from.join("::"), path.join("::"));
                graph.entry(from[..=depth].into()).or_default().entry(to[..=depth].into()).or_insert_with(evidence);
            }
        }
    }
    graph
}

/// The shortest way from a module back to itself.
fn shortest_circle<'a>(graph: &'a Graph, start: &'a Segments) -> Option<Vec<&'a Segments>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in graph.get(*way.last()?).into_iter().flat_map(BTreeMap::keys).filter(|next| seen.insert(*next)) {
            ways.push_back([&way[..], &[next]].concat());
            if next == start {
                return ways.pop_back();
            }
        }
    }
    None
}

/// Enough circles to name every module that is in one.
pub fn circles(modules: &Crate) -> Vec<Circle> {
    let (graph, mut named, mut circles) = (graph(modules), BTreeSet::new(), Vec::new());
    for start in graph.keys() {
        let Some(way) = shortest_circle(&graph, start).filter(|_| !named.contains(start)) else { continue };
        let modules = way.iter().map(|module| module.join("::")).collect::<Vec<_>>().join(" -> ");
        circles.push(Circle { modules, evidence: way.windows(2).map(|it| graph[it[0]][it[1]].clone()).collect() });
        named.extend(way);
    }
    circles
}
