name: Tools
description: Installs what the make targets need, and keeps Cargo's builds from one run to the next

runs:
  using: composite
  steps:
    - name: Install the oldest Rust that capdock supports
      shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
        rustup default "$version"
    - uses: Swatinem/rust-cache@v2
    - uses: mamba-org/setup-micromamba@v2
      with:
        environment-name: tools
        create-args: --channel conda-forge actionlint shellcheck kubernetes-kind=0.31 kubernetes-client=1.34
        init-shell: none
    - shell: bash
      run: echo "$MAMBA_ROOT_PREFIX/envs/tools/bin" >>"$GITHUB_PATH"
