import css from "@eslint/css";
import js from "@eslint/js";

export default [
  { ignores: ["target", "benches", "python"] },
  {
    files: ["**/*.js"],
    rules: {
      ...js.configs.recommended.rules,
      // The type checker knows each environment's globals.
      "no-undef": "off",
      eqeqeq: "error",
      "prefer-const": "error",
    },
  },
  // Each plugin is appended to this file, and uses its functions.
  { files: ["src/harness/plugins/bridge.js"], rules: { "no-unused-vars": "off" } },
  {
    files: ["src/console/web/*.css"],
    language: "css/css",
    plugins: { css },
    rules: {
      ...css.configs.recommended.rules,
      "css/use-baseline": [
        "error",
        { available: 2024, allowProperties: ["resize", "user-select"] },
      ],
      // They are declared in base.css.
      "css/no-invalid-properties": ["error", { allowUnknownVariables: true }],
    },
  },
];
