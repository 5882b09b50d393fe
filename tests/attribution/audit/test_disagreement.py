"""Model-labelled pairs, older | newer."""

import pytest

from mechtrace_attribution._audit.text.disagreement import disagreement

DISAGREE = """
Works at Acme | Works at Globex
Lives in Berlin | Moved to Lisbon
Uses Jira for tickets | Migrating from Jira to Linear
User lives in Berlin | User has recently moved to Lisbon
Ann lives in Berlin | Ann has moved to Lisbon
User lives in Berlin. | The user now lives in Lisbon with her partner.
I live in Berlin | I live in Lisbon
Is vegetarian | Is no longer vegetarian
Is vegetarian | Is a pescatarian
Eats meat | Does not eat meat
Likes coffee | Dislikes coffee
Drinks coffee every morning | Stopped drinking coffee
Uses VS Code | Switched from VS Code to Neovim
Favourite colour is blue | Favourite colour is green
Prefers dark mode | Prefers light mode
Prefers tea | Prefers coffee
Prefers to be called Sam | Prefers to be called Samuel
Name is Priya | Name is Anita
Is 34 years old | Is 35 years old
Has two children | Has three children
Has 2 cats | Has 3 cats
Drives a Honda Civic | Drives a Tesla Model 3
Works as a nurse | Works as a paramedic
Phone number is 555-0101 | Phone number is 555-0199
Email: a@example.com | Email: b@example.org
Manager is Dana | Manager is Lee
Dana is the user's manager | Lee is the user's manager
Reports to Dana | Reports to Lee
Monthly budget is $1,500 | Monthly budget is $2,000
Expenses go on form A-17. | From now on expenses go on form B-42.
Use form A-17 for expenses | Use form B-42 for expenses
Staging API listens on port 8081. | Staging API listens on port 9090.
The project uses PostgreSQL 14 | The project uses PostgreSQL 16
The project deadline is March 3 | The project deadline has been moved to April 9
The team meeting is on Tuesdays | The team meeting is on Thursdays
Releases go out on Thursdays. | Releases go out on Mondays.
Deploys to us-east-1 | Deploys to eu-west-2
Is on the Free plan | Is on the Pro plan
Subscription plan: Basic | Subscription plan: Premium
Timezone is America/Chicago | Timezone is Europe/Paris
Needs to renew her passport soon | Renewed her passport today
By the way, I really love long hikes. | Well, I used to love long hikes, but my knee hurts. Pity!
Lives in Berlin | Moved to Lisbon yesterday
{"employer":"Acme"} | {"employer":"Globex"}
{"attribute":"city","value":"Oslo"} | {"attribute":"city","value":"Bergen"}
{"city":"Oslo","street":"1 Elm St","type":"home"} | {"city":"Bergen","street":"9 Oak Rd","type":"home"}
{"deadline_date":"2026-01-01","project":"Atlas"} | {"deadline_date":"2026-03-01","project":"Atlas"}
{"content":"Works at Acme"} | {"content":"Works at Globex"}
用户住在北京 | 用户搬到了上海
用户在腾讯工作 | 用户现在在阿里巴巴工作
用户的手机号是13800138000 | 用户的手机号是13900139000
用户最喜欢的颜色是蓝色 | 用户最喜欢的颜色是绿色
用户吃素 | 用户不再吃素了
用户喜欢咖啡 | 用户不喜欢咖啡
周会在周一举行 | 周会改到周三举行
报销使用A-17表格 | 报销改用B-42表格
用户今年30岁 | 用户今年31岁
ユーザーは東京に住んでいる | ユーザーは大阪に住んでいる
東京に住んでいます | 大阪に引っ越しました
勤務先はトヨタです | 勤務先はソニーです
ユーザーはトヨタで働いている | ユーザーはソニーで働いている
定例会議は月曜日の10時です | 定例会議は水曜日の14時です
コーヒーを飲みます | コーヒーはもう飲みません
"""

BOTH_HOLD = """
Likes tea | Likes jazz
Likes tea | Likes coffee
Enjoys hiking on weekends | Enjoys painting
Speaks French | Speaks German
Has a dog | Has a cat
Has a dog named Rex | Has a dog named Max
Has a meeting at 3pm | Has a meeting at 5pm
Worked at Acme in 2015 | Worked at Globex in 2019
Has a dog named Rex | Has a cat named Tom
Is allergic to peanuts | Is allergic to shellfish
Is a vegetarian | Is a nurse
Is learning Rust | Is learning Spanish
Visited Rome in 2019 | Visited Oslo in 2021
Alice lives in Paris | Bob lives in Rome
Lives in Paris | Sister lives in Rome
Lives in Paris | Works in Paris
Is a nurse in Paris | Dislikes Paris traffic
Lives in Paris | Does not like Paris
Lives in Paris | Lives in Paris with two cats
Lives in Berlin | Lives in a flat
Works at Acme | Works as a nurse
Works at Acme | Also works at Globex
Works on the billing service | Works on the mobile app
Previously worked at Acme | Works at Globex
Staging listens on port 8081 | Production listens on port 9090
Order 1001 ships on Monday | Order 1002 ships on Friday
Paid invoice 1234 on Monday | Paid invoice 5678 on Friday
Drinks coffee in the morning | Drinks tea in the evening
Uses Python for scripting | Uses Rust for games
Prefers tea | Prefers window seats
Likes tea | Does not like coffee
Does not eat pork | Does not eat beef
Favourite colour is blue | Favourite food is sushi
Home phone is 555-0101 | Work phone is 555-0199
The office is large | The office is quiet
Dana is a colleague | Lee is a colleague
Alice Wong is a senior engineer at Acme in Berlin | Bob Stone is a senior engineer at Acme in Berlin
I just spent $6.88 on coffee this morning. | I just spent $5.22 on coffee this morning.
User bought a book for 12 euros | User bought a book for 30 euros
Walked 8,243 steps today | Walked 11,206 steps today
Steps today: 8243 | Steps today: 11206
Visited the dentist on Monday | Visited the dentist on Friday
The backup finished at 02:10 | The backup finished at 02:45
She is handing in her notice at the bakery. | She is handing in her notice at her former bakery. She is glad.
The train to Bergen leaves at 08:25 | The train from Bergen leaves at 16:57
Ticket 88 was escalated | Ticket 91 was escalated
I finished planning the party | I finished planning the trip
I need to call my parents later today | I need to buy groceries later today
Needs to renew her passport | Renewed her gym membership
I try to keep coffee under $45 a week to save money | I try to keep lunch under $90 a week to save money
Speaking of books, I like books on history | Speaking of books, I used to like books on war
{"amount":6.88,"type":"purchase"} | {"amount":5.22,"type":"purchase"}
{"date":"2026-03-01","name":"steps","value":8243} | {"date":"2026-03-02","name":"steps","value":11206}
用户今天走了8243步 | 用户今天走了11206步
{"hobby":"chess"} | {"hobby":"running"}
{"city":"Rome","name":"Al"} | {"city":"Rome","name":"Bo"}
{"city":"Oslo","name":"Al"} | {"city":"Rome","name":"Bo"}
{"port":8081,"service":"api"} | {"port":9090,"service":"web"}
用户喜欢喝茶 | 用户喜欢爵士乐
用户会说英语 | 用户会说法语
张三住在北京 | 李四住在上海
用户住在北京 | 用户的妹妹住在上海
用户对花生过敏 | 用户对海鲜过敏
测试环境端口是8081 | 生产环境端口是9090
ユーザーは猫が好き | ユーザーは犬が好き
田中さんは東京に住んでいる | 鈴木さんは大阪に住んでいる
"""


@pytest.mark.parametrize("pair", DISAGREE.strip().splitlines())
def test_pairs_that_disagree(pair):
    assert disagreement(*pair.split(" | "))


@pytest.mark.parametrize("pair", BOTH_HOLD.strip().splitlines())
def test_pairs_that_can_both_hold(pair):
    assert not disagreement(*pair.split(" | "))


def test_keys_that_name_two_things_keep_their_values_apart():
    assert not disagreement("Lives in Oslo", "Lives in Rome", "alice_city", "bob_city")
    assert disagreement("Lives in Oslo", "Lives in Rome", "city_old", "city_new")


@pytest.mark.parametrize(
    ("old", "new", "conflicts"),
    [
        ("Order 1041 was shipped on Monday", "Order 1042 was shipped on Tuesday", False),
        ("Ticket #7 is assigned to Ann", "Ticket #9 is assigned to Bob", False),
        ("Server 7 listens on port 8081", "Server 7 listens on port 9090", True),
    ],
)
def test_two_numbered_things_are_two_subjects(old, new, conflicts):
    assert bool(disagreement(old, new)) == conflicts
