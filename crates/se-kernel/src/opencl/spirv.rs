//! The kernels of a SPIR-V module, with their parameters.

use std::collections::{HashMap, HashSet};

use se_core::kernel::Parameter;
use se_core::{DType, Error, Result};

use super::{Entry, Slot};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

// Opcodes, from the specification's section on instructions.
const MEMORY_MODEL: u32 = 14;
const ENTRY_POINT: u32 = 15;
const TYPE_INT: u32 = 21;
const TYPE_FLOAT: u32 = 22;
const TYPE_VECTOR: u32 = 23;
const TYPE_ARRAY: u32 = 28;
const TYPE_STRUCT: u32 = 30;
const TYPE_POINTER: u32 = 32;
const CONSTANT: u32 = 43;
const FUNCTION: u32 = 54;
const FUNCTION_PARAMETER: u32 = 55;
const FUNCTION_END: u32 = 56;
const DECORATE: u32 = 71;
const GROUP_DECORATE: u32 = 74;

// Operands.
const PHYSICAL_64: u32 = 2;
const KERNEL: u32 = 6;
const UNIFORM_CONSTANT: u32 = 0;
const WORKGROUP: u32 = 4;
const CROSS_WORKGROUP: u32 = 5;
const PRIVATE_TO_FUNCTION: u32 = 7;
const PACKED: u32 = 10;

#[derive(Clone, Copy, Default)]
struct Type {
    size: usize,
    align: usize,
    float: Option<DType>,
    has_pointer: bool,
    /// The storage class and the type pointed to.
    pointer: Option<(u32, u32)>,
}

#[derive(Default)]
struct Module {
    has_wide_pointers: bool,
    /// The function and the name of each kernel.
    kernels: Vec<(u32, String)>,
    types: HashMap<u32, Type>,
    constants: HashMap<u32, u32>,
    packed: HashSet<u32>,
    /// The function whose end has not come yet, and its parameters.
    open: Option<(u32, Vec<Slot>)>,
    functions: HashMap<u32, Vec<Slot>>,
}

/// The module's version as (major, minor), and its kernels.
pub fn read(bytes: &[u8]) -> Result<((u8, u8), Vec<Entry>)> {
    let damaged = |why: &str| Error::invalid(format!("the SPIR-V module is damaged: {why}"));
    let (words, rest) = bytes.as_chunks::<4>();
    let words: Vec<_> = words.iter().copied().map(u32::from_le_bytes).collect();
    if words.len() < HEADER_WORDS || words[0] != MAGIC || !rest.is_empty() {
        return Err(damaged("it is not whole words that begin with SPIR-V's header"));
    }
    let (mut module, mut rest) = (Module::default(), &words[HEADER_WORDS..]);
    while let Some(&first) = rest.first() {
        let own;
        (own, rest) = (rest.split_at_checked((first >> 16) as usize))
            .filter(|(own, _)| !own.is_empty())
            .ok_or_else(|| damaged("it ends within an instruction"))?;
        module.read(first & 0xffff, &own[1..]);
    }
    let entry = |(function, name): &(u32, String)| {
        let slots = module.functions.get(function).filter(|_| module.open.is_none())?.clone();
        Some(Entry { name: name.clone(), link_name: name.clone(), slots })
    };
    let entries: Option<Vec<_>> = module.kernels.iter().map(entry).collect();
    let entries = entries.ok_or_else(|| damaged("it ends before its functions do"))?;
    if entries.is_empty() || !module.has_wide_pointers {
        return Err(Error::unsupported(
            "the SPIR-V module has no OpenCL kernel with 64-bit pointers",
        )
        .with_help("compile it for the target spirv64"));
    }
    Ok((((words[1] >> 16) as u8, (words[1] >> 8) as u8), entries))
}

impl Module {
    /// A type that can't be laid out is left unknown.
    fn read(&mut self, opcode: u32, operands: &[u32]) -> Option<()> {
        match (opcode, operands) {
            (MEMORY_MODEL, &[addressing, ..]) => self.has_wide_pointers = addressing == PHYSICAL_64,
            (ENTRY_POINT, [KERNEL, function, name @ ..]) => {
                let name = name.iter().flat_map(|word| word.to_le_bytes());
                let name: Vec<_> = name.take_while(|&byte| byte != 0).collect();
                self.kernels.push((*function, String::from_utf8_lossy(&name).into()));
            }
            (DECORATE, &[target, PACKED]) => _ = self.packed.insert(target),
            (GROUP_DECORATE, [group, targets @ ..]) if self.packed.contains(group) => {
                self.packed.extend(targets);
            }
            (CONSTANT, &[_, id, value] | &[_, id, value, 0]) => {
                _ = self.constants.insert(id, value)
            }
            (FUNCTION, &[_, id, ..]) => self.open = Some((id, Vec::new())),
            (FUNCTION_PARAMETER, &[type_id, _]) => {
                let unusable =
                    || Slot::Unusable("an image, a sampler or another opaque type".into());
                let slot = self.slot(type_id).unwrap_or_else(unusable);
                self.open.as_mut()?.1.push(slot);
            }
            (FUNCTION_END, _) => self.functions.extend(self.open.take()),
            (_, [id, rest @ ..]) => _ = self.types.insert(*id, self.layout(opcode, *id, rest)?),
            _ => {}
        }
        Some(())
    }

    fn layout(&self, opcode: u32, id: u32, operands: &[u32]) -> Option<Type> {
        let plain = |size: usize| Type { size, align: size.max(1), ..Type::default() };
        Some(match (opcode, operands) {
            (TYPE_INT, &[bits, ..]) => plain(bits as usize / 8),
            (TYPE_FLOAT, &[bits, ..]) => {
                let floats = [DType::F16, DType::F32, DType::F64];
                let float = floats.into_iter().find(|float| float.size() * 8 == bits as usize);
                Type { float, ..plain(bits as usize / 8) }
            }
            (TYPE_VECTOR, &[lane, count @ ..=16]) => {
                plain(self.types.get(&lane)?.size.checked_mul(count.next_power_of_two() as usize)?)
            }
            (TYPE_ARRAY, &[element, length]) => {
                let (element, length) = (self.types.get(&element)?, *self.constants.get(&length)?);
                let size = element.size.checked_mul(length as usize)?;
                Type { size, float: None, pointer: None, ..*element }
            }
            (TYPE_STRUCT, members) => {
                let mut whole = plain(0);
                for member in members {
                    let member = self.types.get(member)?;
                    let align = if self.packed.contains(&id) { 1 } else { member.align };
                    let start = whole.size.checked_next_multiple_of(align)?;
                    (whole.size, whole.align) =
                        (start.checked_add(member.size)?, whole.align.max(align));
                    whole.has_pointer |= member.has_pointer;
                }
                Type { size: whole.size.checked_next_multiple_of(whole.align)?, ..whole }
            }
            (TYPE_POINTER, &[class, to]) => {
                Type { pointer: Some((class, to)), has_pointer: true, ..plain(8) }
            }
            _ => return None,
        })
    }

    fn slot(&self, type_id: u32) -> Option<Slot> {
        let given = |parameter: Parameter, of: Type| Slot::Given {
            parameter: of.float.map_or(parameter, |float| parameter.with_dtype(float)),
            leads_on: of.has_pointer,
        };
        let own = *self.types.get(&type_id)?;
        let Some((class, to)) = own.pointer else {
            return Some(given(Parameter::value(own.size), own));
        };
        let to = self.types.get(&to).copied();
        match class {
            WORKGROUP => Some(Slot::Shared),
            // A structure that is passed by value.
            PRIVATE_TO_FUNCTION => to.map(|to| given(Parameter::value(to.size), to)),
            // `const` leaves no sure trace, so a pointer takes any buffer.
            CROSS_WORKGROUP | UNIFORM_CONSTANT => {
                let unknown = Type { has_pointer: true, ..Type::default() };
                Some(given(Parameter::pointer(false), to.unwrap_or(unknown)))
            }
            _ => None,
        }
    }
}
