-- Where the server looks for modules, and the names of those that its functions and settings load.
SELECT json_build_array(
    (SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'),
    current_setting('dynamic_library_path'),
    ARRAY(SELECT probin FROM pg_proc WHERE oid >= 16384 AND probin IS NOT NULL
          UNION SELECT btrim(regexp_split_to_table(setting, ','), ' "') FROM pg_settings
                WHERE name ~ '_(library|libraries)$|^jit_provider$'
          UNION VALUES ('plpgsql'), ('pgoutput'), ('dict_snowball')))
