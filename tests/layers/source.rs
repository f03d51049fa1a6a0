//! Reads a crate's modules: the names that each defines and imports, and the paths that it mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Item, ItemMod, Lit, Meta, UseTree};

/// The segments of a path. A module is known by its path from the crate's root.
pub type Segments = Vec<String>;
pub type Crate = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    pub defined: BTreeSet<String>,
    /// The name that a `use` binds, or `*`, and the path that it stands for.
    pub imports: Vec<(String, Segments)>,
    pub mentions: BTreeSet<Segments>,
}

pub fn read_crate(root: &Path) -> Result<Crate> {
    let mut modules = Crate::new();
    read_file(root, root.parent().context("the root is in no directory")?, &[], &mut modules)?;
    Ok(modules)
}

/// `directory` holds the files of the module's children.
fn read_file(file: &Path, directory: &Path, path: &[String], modules: &mut Crate) -> Result<()> {
    let parse = || Ok::<_, anyhow::Error>(syn::parse_file(&std::fs::read_to_string(file)?)?);
    let items = parse().with_context(|| format!("cannot parse {}", file.display()))?.items;
    read_items(&items, file, directory, path, modules)
}

fn read_items(items: &[Item], file: &Path, directory: &Path, path: &[String], modules: &mut Crate) -> Result<()> {
    let mut reader = Reader { module: modules.entry(path.into()).or_default(), children: Vec::new() };
    items.iter().for_each(|item| reader.read_item(item));
    for child in reader.children {
        let name = child.ident.to_string();
        let (path, inner) = ([path, std::slice::from_ref(&name)].concat(), directory.join(&name));
        match (&child.content, explicit_path(&child).map(|it| file.with_file_name(it))) {
            (Some((_, items)), _) => read_items(items, file, &inner, &path, modules)?,
            (None, Some(file)) => read_file(&file, file.parent().unwrap_or(directory), &path, modules)?,
            (None, None) if inner.join("mod.rs").exists() => read_file(&inner.join("mod.rs"), &inner, &path, modules)?,
            (None, None) => read_file(&inner.with_extension("rs"), &inner, &path, modules)?,
        }
    }
    Ok(())
}

fn explicit_path(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    let Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) = &attribute.meta.require_name_value().ok()?.value else {
        return None;
    };
    Some(path.value())
}

fn is_for_tests(module: &ItemMod) -> bool {
    let is_cfg_test =
        |meta: &Meta| matches!(meta, Meta::List(it) if it.path.is_ident("cfg") && it.tokens.to_string() == "test");
    module.attrs.iter().any(|attribute| is_cfg_test(&attribute.meta))
}

struct Reader<'a> {
    module: &'a mut Module,
    children: Vec<ItemMod>,
}

impl Reader<'_> {
    fn read_item(&mut self, item: &Item) {
        let name = match item {
            Item::Const(it) => Some(&it.ident),
            Item::Enum(it) => Some(&it.ident),
            Item::Fn(it) => Some(&it.sig.ident),
            Item::Macro(it) => it.ident.as_ref(),
            Item::Static(it) => Some(&it.ident),
            Item::Struct(it) => Some(&it.ident),
            Item::Trait(it) => Some(&it.ident),
            Item::Type(it) => Some(&it.ident),
            Item::Union(it) => Some(&it.ident),
            _ => None,
        };
        self.module.defined.extend(name.map(ToString::to_string));
        self.visit_item(item);
        if let Item::Macro(it) = item
            && it.mac.path.is_ident("cfg_select")
        {
            let arms = it.mac.tokens.clone().into_iter().filter_map(|token| match token {
                TokenTree::Group(arm) => syn::parse2::<syn::File>(arm.stream()).ok(),
                _ => None,
            });
            arms.flat_map(|arm| arm.items).for_each(|item| self.read_item(&item));
        }
    }

    fn read_use(&mut self, tree: &UseTree, prefix: &[String]) {
        let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(it) => return self.read_use(&it.tree, &extended(&it.ident)),
            UseTree::Group(it) => return it.items.iter().for_each(|tree| self.read_use(tree, prefix)),
            UseTree::Name(it) if it.ident == "self" => (prefix.last().cloned().unwrap_or_default(), prefix.into()),
            UseTree::Name(it) => (it.ident.to_string(), extended(&it.ident)),
            UseTree::Rename(it) => (it.rename.to_string(), extended(&it.ident)),
            UseTree::Glob(_) => ("*".into(), prefix.into()),
        };
        self.module.mentions.insert(path.clone());
        self.module.imports.push((name, path));
    }

    /// Finds the paths of two or more segments among a macro's tokens. `prefix` is that of a `use` group.
    fn read_tokens(&mut self, tokens: TokenStream, prefix: &[String]) {
        let (mut path, mut colons) = (prefix.to_vec(), 0);
        for token in tokens {
            let continues = std::mem::take(&mut colons);
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => colons = continues + 1,
                TokenTree::Ident(name) => {
                    path.truncate(if continues == 2 { path.len() } else { prefix.len() });
                    path.push(name.to_string());
                    self.module.mentions.extend((path.len() > 1).then(|| path.clone()));
                }
                TokenTree::Group(it) if continues == 2 && it.delimiter() == Delimiter::Brace => {
                    self.read_tokens(it.stream(), &path)
                }
                TokenTree::Group(it) => self.read_tokens(it.stream(), &[]),
                _ => path.truncate(prefix.len()),
            }
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        self.children.extend((!is_for_tests(module)).then(|| module.clone()));
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.read_use(&item.tree, &[]);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.module.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone(), &[]);
    }

    /// `pub(in PATH)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
