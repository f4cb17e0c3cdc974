//! Collects the CUDA C for a kernel, its helpers and its types.

use std::any::TypeId;

/// CUDA C definitions, each after those that it uses.
#[derive(Default)]
pub struct Source {
    text: String,
    names: Vec<(TypeId, String)>,
    can_fault: bool,
}

/// A type or a function that has a name in CUDA C.
#[diagnostic::on_unimplemented(
    message = "kernels cannot hold a `{Self}`",
    note = "they take numbers, `bool`, complex numbers, and tuples and arrays of those"
)]
pub trait Describe: 'static {
    /// The name, after adding what defines it.
    #[doc(hidden)]
    fn cuda_name(source: &mut Source) -> String;
}

impl Source {
    /// Adds `D`'s definition unless it is there. `write` is given its name, which starts with `stem`.
    pub fn define<D: 'static>(
        &mut self,
        stem: &str,
        write: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        if let Some((_, name)) = self.names.iter().find(|(id, _)| *id == TypeId::of::<D>()) {
            return name.clone();
        }
        // The letter keeps it apart from variables, which end in a bare number.
        let name = format!("{stem}_d{}", self.names.len());
        self.names.push((TypeId::of::<D>(), name.clone()));
        let definition = write(self, &name);
        self.text.push_str(&definition);
        self.text.push_str("\n\n");
        name
    }

    /// Notes that the code can raise a [`Fault`](super::Fault).
    pub fn note_fault(&mut self) {
        self.can_fault = true;
    }

    /// Whether any of the code can.
    pub fn can_fault(&self) -> bool {
        self.can_fault
    }

    /// The definitions so far.
    pub fn text(&self) -> &str {
        &self.text
    }
}
