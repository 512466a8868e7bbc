"""Statistical validation, one study to a file. A study is a module with `def study(plan: Plan) -> Outcome`."""
