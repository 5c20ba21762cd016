"""The controller's half of the pghuge module: it sends preview_package to a host that needs it."""

import os
from typing import Any, Dict, Optional

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _supports_async = True

    def run(self, tmp: None = None, task_vars: Optional[Dict[str, Any]] = None) -> Dict[str, Any]:
        super().run(tmp, task_vars)
        args = dict(self._task.args)
        package = args.pop("preview_package", None)
        try:
            result = self._execute_module(module_args=args, task_vars=task_vars, wrap_async=bool(self._task.async_val))
            changes_nothing = self._task.check_mode or args.get("state") in ("healthy", "status", "report")
            if not (package and changes_nothing and (result.get("not_installed") or result.get("outdated"))):
                return result
            source = self._find_needle("files", package)
            directory = self._connection._shell.tmpdir or self._make_tmp_path()
            args["preview_package"] = self._transfer_file(source, os.path.join(directory, "pghuge" + os.path.splitext(source)[1]))
            return self._execute_module(module_args=args, task_vars=task_vars)
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)
