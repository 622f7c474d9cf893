"""What makes a person's edit unfit to be a decision."""

from coquina.batch.labels import number_in
from coquina.cli.outputs.labelled_file import Edit, LabelledFile
from coquina.errors import ConfigurationError
from coquina_privacy import Masker

MOST_NAMED = 10


def check_edits(file: LabelledFile, edits: list[Edit]) -> None:
    """Raise one error that names the rows at fault, if there are any."""
    problems, respelt = [], _respelt(file, edits)
    first: dict[tuple[str | None, bytes], Edit] = {}
    for edit in edits:
        part, chosen = file.parts[edit.client], file.labels_in(edit.mark.label, edit.client)
        twin = first.setdefault((edit.client, edit.digest), edit)
        if unknown := [label for label in chosen if label not in part.labels]:
            problems.append(f"data row {edit.number}: {_not_a_label(unknown[0], part.labels)}")
        elif edit.number in respelt:
            problems.append(
                f"data row {edit.number}: a spreadsheet seems to have read {respelt[edit.number]} "
                f"as the number {edit.mark.label}, which is another label. Open the label column "
                "as text, or use XLSX."
            )
        elif not chosen and not part.multi:
            problems.append(f"data row {edit.number}: the label is empty. Type one.")
        elif twin.mark.label != edit.mark.label:
            problems.append(
                f"data rows {twin.number} and {edit.number} have the same text, but were given "
                "different labels. Make them agree."
            )
    if problems:
        listed = "\n".join(problems[:MOST_NAMED])
        more = f"\n...and {len(problems) - MOST_NAMED:,} more." * (len(problems) > MOST_NAMED)
        raise ConfigurationError(f"Nothing was taken from {file.table.name}:\n{listed}{more}")


def _respelt(file: LabelledFile, edits: list[Edit]) -> dict[int, str]:
    """Rows where a label such as 1.10 became 1.1, and survives nowhere else in the file."""
    alike = {
        edit.number: edit.was.label
        for edit in edits
        if edit.was and (number := number_in(edit.was.label)) is not None
        if edit.mark.label == f"{number.normalize():f}"
    }
    if not alike:
        return {}
    surviving = {line.mark.label for line in file.lines.values()}
    return {number: label for number, label in alike.items() if label not in surviving}


def _not_a_label(typed: str, labels: dict[str, str]) -> str:
    from coquina_prompts.agent_file import suggestion

    # People also type remarks there, and remarks may name somebody.
    shown = Masker().session().mask(typed)[:60]
    advice = suggestion(typed, labels) or f" The labels are {', '.join(list(labels)[:30])}."
    return f'"{shown}" is not a label.{advice} Name a new one in --labels, or --prompts.'
