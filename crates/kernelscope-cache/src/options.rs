//! What a compiler's options say about the files that it reads.

use std::path::{Path, PathBuf};

/// Options that begin so may read a file, or change where others are looked for.
const OPAQUE: &[&str] = &[
    "-i",
    "-X",
    "-Wp",
    "-F",
    "-B",
    "-pch",
    "-use-pch",
    "-create-pch",
    "-pre-include",
    "-sysroot",
    "-fmodule",
    "-fplugin",
    "-fprofile",
    "-mlink",
    "-mllvm",
    "-no-source-include",
    "-embed",
    "-working-directory",
    "-config",
    "-fsanitize-",
    "-std-path",
    "-use-bundled-headers",
];

/// The folders to look for included files in, or why that cannot be told.
pub fn include_folders(options: &[String]) -> Result<Vec<PathBuf>, String> {
    let mut folders = Vec::new();
    let mut words = options.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let option = word.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(word);
        let mut value_of = |names: &[&str]| {
            let rest = names.iter().find_map(|name| option.strip_prefix(name))?;
            Some(if rest.is_empty() { words.next().unwrap_or_default() } else { rest })
        };
        if let Some(folder) = value_of(&["-include-path", "-I"]) {
            // NVRTC takes "-I /x" as one option.
            let folder = folder.strip_prefix('=').unwrap_or(folder).trim();
            if folder.contains(['"', ',']) && !Path::new(folder).is_dir() {
                return Err(format!("an include folder may stand for others: {folder}"));
            }
            folders.push(folder.into());
        } else if let Some(definition) = value_of(&["-define-macro", "-undefine-macro", "-D", "-U"])
        {
            crate::includes::check_is_repeatable(definition.as_bytes())?;
        } else if !option.starts_with('-')
            || option.contains('/')
            || OPAQUE.iter().any(|start| option.starts_with(start))
        {
            return Err(format!("an option may name a file: {word}"));
        }
    }
    Ok(folders)
}
