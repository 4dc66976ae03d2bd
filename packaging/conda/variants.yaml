# A package is built for each major release in this list.
postgresql:
  - "18"
