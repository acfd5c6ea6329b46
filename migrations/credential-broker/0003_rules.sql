CALL adopt_rules();
