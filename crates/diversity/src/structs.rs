//! The layout of every struct and class that has a name, from DWARF, in a form that is equal for any compiler.
#![allow(non_upper_case_globals, reason = "DWARF's own names")]

use std::collections::HashMap;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, Operation, Reader as _, UnitRef, constants::*};
use mvx_unwind::elf::Reader;

use crate::Named;

type Entry = DebuggingInformationEntry<Reader>;

/// Scopes that lie deeper add nothing to a name, which keeps names short whatever the file holds.
const MAX_SCOPES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    size: u64,
    /// Each member's name, if it has one, and its offset in bits.
    members: Vec<(Option<String>, Option<u64>)>,
}

/// Where an entry is. The shared file is the one that `dwz` makes for several programs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Location {
    Info { is_shared: bool, offset: usize },
    Types(usize),
    Signature(u64),
}

/// An entry whose children are being read.
struct Scope {
    depth: isize,
    name: Option<String>,
    layout: Option<(Location, Layout)>,
}

#[derive(Default)]
struct Collector {
    named: Named<Layout>,
    anonymous: HashMap<Location, Layout>,
    typedefs: Vec<(String, Location)>,
    imports: Vec<Location>,
    scopes: Vec<Scope>,
}

pub fn read(dwarf: &Dwarf<Reader>) -> gimli::Result<Named<Layout>> {
    let mut collector = Collector::default();
    for header in dwarf.units().chain(dwarf.type_units()) {
        collector.read_unit(dwarf.unit(header?)?.unit_ref(dwarf), false)?;
    }
    if let Some(shared) = dwarf.sup() {
        // The shared file also holds types that only other programs have.
        let mut unread = HashMap::new();
        for header in shared.units() {
            let header = header?;
            let offset = header.root_offset().to_unit_section_offset(&header).0;
            unread.insert(Location::Info { is_shared: true, offset }, header);
        }
        while let Some(location) = collector.imports.pop() {
            if let Some(header) = unread.remove(&location) {
                collector.read_unit(shared.unit(header)?.unit_ref(shared), true)?;
            }
        }
    }
    let Collector { mut named, mut anonymous, typedefs, .. } = collector;
    // A struct without a name takes that of its first typedef.
    for (name, location) in typedefs {
        if let Some(layout) = anonymous.remove(&location) {
            named.entry(name).or_default().insert(layout);
        }
    }
    Ok(named)
}

impl Collector {
    fn read_unit(&mut self, unit: UnitRef<'_, Reader>, is_shared: bool) -> gimli::Result<()> {
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            self.close_scopes(entry.depth());
            let target = |attribute| referenced(unit, is_shared, entry.attr_value(attribute)?);
            let is_declaration = entry.has_attr(DW_AT_declaration);
            match entry.tag() {
                DW_TAG_namespace | DW_TAG_union_type => {
                    self.scopes.push(Scope { depth: entry.depth(), name: name(unit, entry), layout: None });
                }
                DW_TAG_structure_type | DW_TAG_class_type => {
                    let size = number(entry, DW_AT_byte_size).filter(|_| !is_declaration);
                    let layout =
                        size.map(|size| (location(unit, is_shared, entry.offset()), Layout { size, members: vec![] }));
                    self.scopes.push(Scope { depth: entry.depth(), name: name(unit, entry), layout });
                }
                // Compilers name the pointer to the virtual table differently.
                DW_TAG_member | DW_TAG_inheritance if !is_declaration && !entry.has_attr(DW_AT_artificial) => {
                    let parent = self.scopes.last_mut().filter(|scope| scope.depth + 1 == entry.depth());
                    if let Some((_, layout)) = parent.and_then(|scope| scope.layout.as_mut()) {
                        layout.members.push((name(unit, entry), bit_offset(unit, entry)));
                    }
                }
                DW_TAG_typedef => {
                    let name = name(unit, entry).map(|name| self.qualified(name));
                    self.typedefs.extend(name.zip(target(DW_AT_type)));
                }
                DW_TAG_imported_unit => self.imports.extend(target(DW_AT_import)),
                _ => {}
            }
        }
        self.close_scopes(isize::MIN);
        Ok(())
    }

    fn close_scopes(&mut self, depth: isize) {
        while let Some(Scope { name, layout, .. }) = self.scopes.pop_if(|scope| scope.depth >= depth) {
            match (name, layout.filter(|(_, layout)| !layout.members.is_empty())) {
                (Some(name), Some((_, layout))) => {
                    _ = self.named.entry(self.qualified(name)).or_default().insert(layout)
                }
                (None, Some((location, layout))) => _ = self.anonymous.insert(location, layout),
                (_, None) => {}
            }
        }
    }

    fn qualified(&self, name: String) -> String {
        let scopes = self.scopes.iter().take(MAX_SCOPES).filter_map(|scope| scope.name.as_deref());
        scopes.flat_map(|scope| [scope, "::"]).chain([name.as_str()]).collect()
    }
}

fn name(unit: UnitRef<'_, Reader>, entry: &Entry) -> Option<String> {
    Some(unit.attr_string(entry.attr_value(DW_AT_name)?).ok()?.to_string_lossy().ok()?.into())
}

fn number(entry: &Entry, attribute: DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

fn location(unit: UnitRef<'_, Reader>, is_shared: bool, entry: gimli::UnitOffset) -> Location {
    let offset = entry.to_unit_section_offset(&unit.header).0;
    match unit.header.type_() {
        gimli::UnitType::Type { type_signature, type_offset } if type_offset == entry => {
            Location::Signature(type_signature.0)
        }
        _ if unit.header.debug_types_offset().is_some() => Location::Types(offset),
        _ => Location::Info { is_shared, offset },
    }
}

fn referenced(unit: UnitRef<'_, Reader>, is_shared: bool, reference: AttributeValue<Reader>) -> Option<Location> {
    match reference {
        AttributeValue::UnitRef(entry) if entry.is_in_bounds(&unit.header) => Some(location(unit, is_shared, entry)),
        AttributeValue::DebugInfoRef(offset) => Some(Location::Info { is_shared, offset: offset.0 }),
        AttributeValue::DebugInfoRefSup(offset) => Some(Location::Info { is_shared: true, offset: offset.0 }),
        AttributeValue::DebugTypesRef(signature) => Some(Location::Signature(signature.0)),
        _ => None,
    }
}

/// `None` for a virtual base, whose place is known only at run time.
fn bit_offset(unit: UnitRef<'_, Reader>, member: &Entry) -> Option<u64> {
    if let Some(bits) = number(member, DW_AT_data_bit_offset) {
        return Some(bits);
    }
    let bytes = match member.attr_value(DW_AT_data_member_location) {
        None => 0,
        Some(AttributeValue::Exprloc(expression)) => match expression.operations(unit.encoding()).next() {
            Ok(Some(Operation::PlusConstant { value })) => value,
            _ => return None,
        },
        Some(value) => value.udata_value()?,
    };
    // The older description of a bit field counts from the highest bit of its storage, and may be negative.
    let from_top = match member.attr_value_raw(DW_AT_bit_offset) {
        None => return bytes.checked_mul(8),
        Some(AttributeValue::Sdata(bits)) => bits as u64,
        Some(value) => value.udata_value()?,
    };
    let within = if gimli::Endianity::is_big_endian(gimli::Section::reader(&unit.dwarf.debug_info).endian()) {
        from_top
    } else {
        let storage = number(member, DW_AT_byte_size)?.wrapping_mul(8);
        storage.wrapping_sub(from_top).wrapping_sub(number(member, DW_AT_bit_size)?)
    };
    Some(bytes.wrapping_mul(8).wrapping_add(within))
}
