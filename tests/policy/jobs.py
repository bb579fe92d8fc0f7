"""Jobs with a policy, and what `validate` says of them."""

import json


def rule(columns, apply, **keys):
    return {"columns": columns, "apply": apply, **keys}


def entries(**directives):
    blocks = [
        {"tableName": table, "columnTransformations": given} for table, given in directives.items()
    ]
    return {"tableTransformations": blocks}


def decided(project):
    """What decided each column, by table.column."""
    result = json.loads(project.cli("validate", "--json").stdout)
    return {
        f"{table['table']}.{column['sourceName']}": column["decidedBy"]
        for table in result["tables"]
        for column in table["columns"]
    }


def errors(project):
    return [finding for finding in project.findings() if finding["severity"] == "error"]
