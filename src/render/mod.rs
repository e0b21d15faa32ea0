//! Go templates, `${VAR}` substitution and YAML. No I/O.
