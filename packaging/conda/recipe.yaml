# Build it with: rattler-build build --recipe packaging/conda -c conda-forge
package:
  name: benchprobe
  version: 0.2.0

source:
  path: ../..

build:
  number: 0
  script: build.sh

requirements:
  build:
    - rust >=1.94
    - ${{ compiler('c') }}
    # The bindings of libpq are made by a bindgen that is older than these.
    - libclang <21
    - clang <21
    - make
    - pkg-config
  host:
    - postgresql ${{ postgresql }}.*
    - libpq ${{ postgresql }}.*
  run:
    # A module need not load into an older minor release than it was built on.
    - ${{ pin_compatible('postgresql', lower_bound='x.x', upper_bound='x') }}

tests:
  - package_contents:
      files:
        - bin/benchprobe
        - lib/benchprobe.so
        - share/extension/benchprobe.control

about:
  license: PostgreSQL
  license_file: LICENSE
  summary: Tells whether a change made PostgreSQL slower or made it leak memory
