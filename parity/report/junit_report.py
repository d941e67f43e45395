"""The report as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from parity.core.finding import BASELINE, NOT_COMPARED, ExitStatus, Finding, Verdict, get_exit_status
from parity.report.coverage import DECLARATION_ADVICE, list_coverage_notes, summarize_coverage
from parity.report.differences import explain_finding
from parity.report.read_csv_notice import format_read_csv_notice
from parity.report.run import Run
from parity.report.text import escape_unprintable, format_finding

_OUTCOME_TAGS = {
    Verdict.DIFFERS: "failure",
    Verdict.ERROR: "error",
    **dict.fromkeys((*NOT_COMPARED, Verdict.DECLARED), "skipped"),
}
# Each count attribute of <testsuite>, with the path of the elements that it counts.
_COUNTED_PATHS = {
    "tests": "testcase",
    "failures": "testcase/failure",
    "errors": "testcase/error",
    "skipped": "testcase/skipped",
}


def render_junit_report(run: Run) -> str:
    """Render `run` as a JUnit XML document with one test case for each finding."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="parity")
    properties = SubElement(suite, "properties")
    settings = {"references": "; ".join(run.references), "target": run.target.format_description()}
    if run.coverage:
        settings["coverage"] = summarize_coverage(run.coverage, run.findings)
    for name, value in (settings | run.get_versions()).items():
        SubElement(properties, "property", name=name, value=escape_unprintable(value))
    for finding in run.findings:
        _add_test_case(suite, finding)
    if get_exit_status(run.findings) == ExitStatus.NOT_CHECKED:
        test_case = SubElement(suite, "testcase", classname="parity", name="something was compared")
        SubElement(test_case, "error", message="nothing was compared")
    if notices := _list_notices(run):
        SubElement(suite, "system-out").text = escape_unprintable("\n\n".join(notices))
    for attribute, path in _COUNTED_PATHS.items():
        suite.set(attribute, str(len(suite.findall(path))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _list_notices(run: Run) -> list[str]:
    """Return the parts of the report that belong to no finding."""
    notices = [format_read_csv_notice(run.read_csv_notice)] if run.read_csv_notice else []
    if run.coverage:
        notices += list_coverage_notes(run.coverage)
        if tables := run.coverage.format_suggested_declarations(run.findings):
            notices += [DECLARATION_ADVICE, tables]
    return notices


def _add_test_case(suite: Element, finding: Finding) -> None:
    class_name = f"{finding.subject}.{finding.case}"
    name = f"{finding.quantity} (published {finding.where})" if finding.printed else finding.quantity
    if finding.reference == BASELINE:
        name = f"{finding.quantity} (baseline {finding.where})" if finding.where else f"{name} (baseline)"
    test_case = SubElement(suite, "testcase", classname=escape_unprintable(class_name), name=escape_unprintable(name))
    if tag := _OUTCOME_TAGS.get(finding.verdict):
        message = f"{finding.verdict}: {format_finding(finding)}"
        outcome = SubElement(test_case, tag, message=escape_unprintable(message))
        if finding.fails:
            outcome.text = escape_unprintable(_format_failure(finding))


def _format_failure(finding: Finding) -> str:
    explanation = f"follows from {finding.follows_from}" if finding.follows_from else explain_finding(finding)
    remedy = finding.cause.remedy if finding.cause else None
    paragraphs = [explanation, remedy, finding.r_snippet, finding.python_snippet]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
