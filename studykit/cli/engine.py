"""papermill's engine, with fewer saves. Its two for every cell cost a long notebook seconds."""

from typing import Any

from papermill.engines import NBClientEngine, papermill_engines

NAME = "studykit"


class SavesBeforeCode(NBClientEngine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, *arguments: Any, **options: Any) -> Any:
        save = nb_man.save

        def save_if_code_is_running() -> None:
            code = (cell for cell in nb_man.nb.cells if cell.cell_type == "code")
            if any(cell.metadata.papermill["status"] == nb_man.RUNNING for cell in code):
                save()

        nb_man.save = save_if_code_is_running
        try:
            return super().execute_managed_notebook(nb_man, *arguments, **options)
        finally:
            nb_man.save = save


papermill_engines.register(NAME, SavesBeforeCode)
